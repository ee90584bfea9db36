"""Spotting self-correcting rules. In core they make an agent begin each day with a list of its failures."""

import re

from app.db.kinds import MemoryType
from app.memory.caps import CHARS_MAX

_RULE = re.compile(
    r"""(?:^|[.!:;\n]\s*) [-*•\s]{0,4} (?:
        (?:always|never|don['’]t|do\ not|stop|avoid|remember\ to|make\ sure|be\ sure\ to|rule:)
      | (?:i|you)\ (?:must|mustn['’]t|should|shouldn['’]t|need\ to|have\ to|will\ (?:always|never|not))
    )(?!\w)""",
    re.IGNORECASE | re.VERBOSE,
)


def shaped_like_a_rule(content: str) -> bool:
    return len(content) <= CHARS_MAX[MemoryType.AXIOM] and bool(_RULE.search(content))
