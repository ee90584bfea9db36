"""The cues in a sentence about oneself, such as `worthless`, `warm` or `not standing`."""

from collections.abc import Sequence

from app.protection.phrasebook import Phrasebook
from app.protection.words import MARKS

ENGLISH = "english"
_CUES = Phrasebook("tone")
# "I am not a burden" and "I do not matter" mean the opposite of their cues.
_UNTURNED = {ENGLISH, "self", "sweeping", "belittling", "nothing", "duty", "tempered"}
_REACH_WORDS = 5


def tone(words: Sequence[str]) -> set[str]:
    matches = list(_CUES.matches(words))
    negated: set[int] = set()
    for label, index in matches:
        if label == "not":
            negated.update(_within_clause(words, index, 1))
        elif label == "not_after":
            negated.update(_within_clause(words, index - 1, -1))
    return {
        f"not {label}" if index in negated and label not in _UNTURNED else label
        for label, index in matches
        if label not in ("not", "not_after")
    }


def _within_clause(words: Sequence[str], origin: int, direction: int) -> range:
    end = origin + direction
    while abs(end - origin) <= _REACH_WORDS and words[end] not in (*MARKS, "and", "but"):
        end += direction
    return range(origin + direction, end, direction)
