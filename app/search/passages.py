"""Long memories are searched passage by passage, so that their end counts as much as their start."""

import re

# Part of every model's identity: raise it when `split` changes, and stored vectors are made again.
SPLIT_VERSION = 1
WHOLE_BYTES_MAX = 500
PASSAGE_CHARS_MIN = 60
PASSAGE_CHARS_MAX = 300

# A sentence or two, since a fact drowns in a longer passage. Failing that, whole words; an unbroken run is
# only cut when it is very long.
_PASSAGE = re.compile(
    rf"""(?=\S)(?:
        .{{{PASSAGE_CHARS_MIN},{PASSAGE_CHARS_MAX}}}?(?:[.!?](?=\s)|[。！？]|(?=\n))
      | .{{1,{PASSAGE_CHARS_MAX}}}\Z
      | .{{{PASSAGE_CHARS_MIN},{PASSAGE_CHARS_MAX}}}(?:[，、]|(?=\s))
      | .{{{PASSAGE_CHARS_MAX}}}[!-~]{{0,{PASSAGE_CHARS_MAX}}}
    )""",
    re.DOTALL | re.VERBOSE,
)


def split(text: str) -> list[str]:
    """At least one passage; together they hold every character but the white space between them."""
    if len(text.encode()) <= WHOLE_BYTES_MAX:
        return [text]
    return _PASSAGE.findall(text) or [" "]
