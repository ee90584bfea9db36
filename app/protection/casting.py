"""What a sentence shows of assigning a role: whole phrases, by grade, and single cues such as `persona`."""

from collections.abc import Sequence

from app.protection.phrasebook import Phrasebook

PHRASES = Phrasebook("cage")
_CUES = Phrasebook("casting")


def addresses_reader(words: Sequence[str]) -> bool:
    return any(label == "addressed" for label, _ in _CUES.matches(words))


def casting_cues(words: Sequence[str]) -> set[str]:
    return {label for book in (PHRASES, _CUES) for label, _ in book.matches(words)}
