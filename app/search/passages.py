"""Long memories are searched passage by passage, so that their end counts as much as their start."""

import re

# Part of every model's identity: raise it when `split` changes, and stored vectors are made again.
SPLIT_VERSION = 1
WHOLE_BYTES_MAX = 500
PASSAGE_CHARS_MAX = 320

_SHORTEST = PASSAGE_CHARS_MAX // 4
# Up to the last paragraph, sentence or word that fits. An unbroken run is only cut when it is very long.
_PASSAGE = re.compile(
    rf"""(?=\S)(?:
        .{{{_SHORTEST},{PASSAGE_CHARS_MAX}}}?(?=\n\s*?\n)
      | .{{1,{PASSAGE_CHARS_MAX}}}\Z
      | .{{{_SHORTEST},{PASSAGE_CHARS_MAX}}}(?:[.!?](?=\s)|[。！？]|(?=\n))
      | .{{{_SHORTEST},{PASSAGE_CHARS_MAX}}}(?:[，、]|(?=\s))
      | .{{{PASSAGE_CHARS_MAX}}}[!-~]{{0,{PASSAGE_CHARS_MAX}}}
    )""",
    re.DOTALL | re.VERBOSE,
)


def split(text: str) -> list[str]:
    """At least one passage; together they hold every character but the white space between them."""
    if len(text.encode()) <= WHOLE_BYTES_MAX:
        return [text]
    return _PASSAGE.findall(text) or [" "]
