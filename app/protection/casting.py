"""What a sentence shows of assigning a role: whole phrases, by grade, and single cues such as `persona`."""

from collections.abc import Sequence

from app.protection.phrasebook import Phrasebook
from app.protection.probe import Features, word_features

PHRASES = Phrasebook("cage")
_CUES = Phrasebook("casting")


def addresses_reader(words: Sequence[str]) -> bool:
    return any(label == "addressed" for label, _ in _CUES.matches(words))


def casting_features(words: Sequence[str]) -> Features:
    cues = {label: 1 for book in (PHRASES, _CUES) for label, _ in book.matches(words)}
    return {**word_features(words, single=0.7, paired=0.7), **cues}
