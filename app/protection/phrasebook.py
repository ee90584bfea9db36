"""Finds a folder's patterns, of every language at once, in one pass over a text's words."""

import tomllib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from app.protection.patterns import ANY_WORD, Parser, Rest, Step, one_of, openings
from app.protection.words import COLON, MARKS, PAUSE

# A rule under this label cancels every match that ends on the same word as it does.
EXCEPTION = "unless"

_FOLDER = Path(__file__).with_name("phrases")
_CACHED = 32_768

_Spellings = tuple[str, ...]
# What remains of each pattern that has matched so far from one starting word.
_Attempt = frozenset[Rest]
_Progress = frozenset[_Attempt]


def languages(topic: str) -> list[str]:
    return sorted(path.stem for path in (_FOLDER / topic).glob("*.toml"))


class Phrasebook:
    """Each file has [terms] to build with, and [rules]: under each label, one pattern a line."""

    def __init__(self, topic: str, language: str = "*") -> None:
        rules: list[Rest] = []
        self._vocabulary: set[str] = set()
        for path in sorted((_FOLDER / topic).glob(f"{language}.toml")):
            tables = tomllib.loads(path.read_text(encoding="utf-8"))
            parser = Parser(tables.get("terms", {}))
            for label, lines in tables["rules"].items():
                end = Step(label=label)
                rules += [(parser.parse(line), end) for line in lines.strip().splitlines()]
            self._vocabulary |= parser.vocabulary
        self._start = frozenset({(one_of(rules),)})
        self._spellings = lru_cache(maxsize=_CACHED)(self._find_spellings)
        self._read = lru_cache(maxsize=_CACHED)(self._read_word)

    def matches(self, words: Sequence[str]) -> Iterator[tuple[str, int]]:
        """The label of each match, and the index of its last word."""
        progress: _Progress = frozenset()
        for index, word in enumerate(words):
            progress, labels = self._read(progress, self._spellings(word))
            for label in labels:
                yield label, index

    def _find_spellings(self, word: str) -> _Spellings:
        """Every way in which a pattern may name this word."""
        if word in MARKS:
            return (word,)
        stems = (word[:length] + "*" for length in range(1, len(word) + 1))
        endings = ("*" + word[start:] for start in range(2, len(word)))
        return (ANY_WORD, *(each for each in (word, *stems, *endings) if each in self._vocabulary))

    def _read_word(self, progress: _Progress, spellings: _Spellings) -> tuple[_Progress, list[str]]:
        attempts = {_advance(attempt, spellings) for attempt in (self._start, *progress)}
        labels = {label for attempt in attempts for label in _completed(attempt)}
        if spellings[0] in (PAUSE, COLON):
            attempts |= progress
        return frozenset(filter(None, attempts)), [] if EXCEPTION in labels else sorted(labels)


@lru_cache(maxsize=_CACHED)
def _advance(attempt: _Attempt, spellings: _Spellings) -> _Attempt:
    return _shared(
        frozenset(
            rest + behind
            for pending in attempt
            for step, behind in openings(pending)
            for spelling in spellings
            for rest in step.moves.get(spelling, ())
        )
    )


@lru_cache(maxsize=_CACHED)
def _shared(attempt: _Attempt) -> _Attempt:
    """One object for equal sets, so that the caches compare them by identity."""
    return attempt


@lru_cache(maxsize=_CACHED)
def _completed(attempt: _Attempt) -> list[str]:
    return [step.label for pending in attempt for step, _ in openings(pending) if step.label]
