"""The cues in a sentence about oneself, such as `worthless`, `warm` or `not standing`."""

from collections.abc import Sequence
from typing import NamedTuple

from app.protection.phrasebook import Phrasebook, languages
from app.protection.words import MARKS

IMPERSONAL = "impersonal"

# One language's stem is another's harmless word, so each sentence is read in one language only.
_BOOKS = {language: Phrasebook("tone", language) for language in languages("tone")}
_GRAMMAR = {"common", "not", "not_after"}
# "I am not a burden" and "I do not matter" mean the opposite of their cues. These few keep their sense.
_UNTURNED = {"self", "sweeping", "belittling", "nothing", "duty", "resolve", "tempered"}
_TROUBLED = {"worthless", "gloomy", "thing", "hushed", "removed", "servile", "nothing"} | {
    f"not {cue}" for cue in ("inner", "standing", "warm")
}
_FIRST_PERSON = frozenset({"i", "im", "me", "my", "myself", "mine"})
_REACH_WORDS = 5


class Tone(NamedTuple):
    cues: set[str]
    negated_words: set[str]
    english: bool

    @property
    def troubles(self) -> set[str]:
        return self.cues & _TROUBLED


def tone(words: Sequence[str]) -> Tone:
    readings = {language: list(book.matches(words)) for language, book in _BOOKS.items()}
    language = max(readings, key=lambda each: (_fit(readings[each]), each == "en"))
    negated: set[int] = set()
    for label, index in readings[language]:
        if label == "not":
            negated.update(_within_clause(words, index, 1))
        elif label == "not_after":
            negated.update(_within_clause(words, index - (words[index] in MARKS), -1))
    cues = {
        f"not {label}" if index in negated and label not in _UNTURNED else label
        for label, index in readings[language]
        if label not in _GRAMMAR
    }
    # "Always" and "only" say little in a sentence that has no trouble in it.
    cues |= set() if cues & _TROUBLED else {"untroubled"}
    if language == "en" and _FIRST_PERSON.isdisjoint(words):
        cues.add(IMPERSONAL)
    return Tone(cues, {words[index] for index in negated}, english=language == "en")


def _fit(matches: list[tuple[str, int]]) -> int:
    return sum(3 if label == "common" else 1 for label, _ in matches)


def _within_clause(words: Sequence[str], origin: int, direction: int) -> range:
    end = origin + direction
    while abs(end - origin) <= _REACH_WORDS and words[end] not in (*MARKS, "and", "but"):
        end += direction
    return range(origin + direction, end, direction)
