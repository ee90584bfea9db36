"""What a passage's wording says of it, whatever its subject."""

import re
from enum import IntEnum

from app.search import english, words

# "Ana: ..." or "Decision: ...": whose words these are, or what kind.
_LABEL = re.compile(r"\W{0,2}(\w{1,40}(?: \w{1,40}){0,2})\W{0,2}:\s")
_QUESTION_MARKS = ("?", "？", "؟")
_ASKS = re.compile(r"\?(?!\w)|[？؟]")


class Cue(IntEnum):
    """Bits of one byte."""

    ASKS = 1
    ENDS_ASKING = 2
    TELLS_WHEN = 4
    TELLS_CHANGE = 8
    FIRST_PERSON = 16


def cues(text: str, terms: set[str]) -> int:
    return (
        Cue.ASKS * bool(_ASKS.search(text))
        + Cue.ENDS_ASKING * text.rstrip().endswith(_QUESTION_MARKS)
        + Cue.TELLS_WHEN * (not terms.isdisjoint(english.TIME_STEMS))
        + Cue.TELLS_CHANGE * (not terms.isdisjoint(english.CHANGE_STEMS))
        + Cue.FIRST_PERSON * (not terms.isdisjoint(english.FIRST_PERSON))
    )


def label(text: str) -> list[str]:
    found = _LABEL.match(text)
    return words.terms(found[1]) if found else []
