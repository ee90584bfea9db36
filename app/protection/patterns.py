"""The notation of the files in `phrases/`.

    act as          these words, in any case, with or without accents; commas between them are skipped
    pretend*  *ist  any word that begins so, or ends so
    (a|an|the)      one of these
    [now|hereby]    one of these, or nothing
    _               any one word
    ~3              up to three words of the same sentence
    @role           the pattern of that name under the file's [terms]
    ^  $            the edge of a clause; `.` is the edge of a sentence and `:` a colon

Nothing repeats without a bound, so no text can make a match run long.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from app.protection.words import MARKS, fold_words

ANY_WORD = "~"
_SYMBOL = re.compile(r"[()\[\]|^$.:]|~\d+|@[a-z_]+|[^\s()\[\]|^$.:~@]+")

Rest = tuple["Step", ...]


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    """One element of a pattern: for each word that can begin it, what must still follow."""

    moves: Mapping[str, list[Rest]] = field(default_factory=dict)
    optional: bool = False
    label: str | None = None


def openings(rest: Rest) -> Iterator[tuple[Step, Rest]]:
    """The steps that could read the next word, each with the steps behind it."""
    for index, step in enumerate(rest, start=1):
        yield step, rest[index:]
        if not step.optional:
            return


def one_of(options: Iterable[Rest], *, optional: bool = False) -> Step:
    moves: dict[str, list[Rest]] = {}
    for option in options:
        optional = optional or all(step.optional for step in option)
        for step, behind in openings(option):
            for word, rests in step.moves.items():
                moves.setdefault(word, []).extend(rest + behind for rest in rests)
    return Step(moves, optional)


@cache
def _word(*spellings: str) -> Step:
    return Step({spelling: [()] for spelling in spellings})


@cache
def _gap(words_max: int) -> Step:
    return Step({ANY_WORD: [(_gap(words_max - 1),) if words_max > 1 else ()]}, optional=True)


class Parser:
    """Reads the patterns of one file, and collects every word that they use."""

    def __init__(self, terms: Mapping[str, str]) -> None:
        self.vocabulary = set(MARKS)
        self._terms: dict[str, Step] = {}
        for name, pattern in terms.items():
            self._terms[name] = self.parse(pattern)

    def parse(self, pattern: str) -> Step:
        return self._group(iter(_SYMBOL.findall(pattern)), closer=None)

    def _group(self, symbols: Iterator[str], closer: str | None) -> Step:
        options: list[Rest] = [()]
        while (symbol := next(symbols, None)) != closer:
            if symbol is None or symbol in ")]":
                raise ValueError("A pattern's brackets do not match.")
            if symbol == "|":
                options.append(())
            else:
                options[-1] += self._steps(symbol, symbols)
        if not all(options):
            raise ValueError("A pattern has an empty choice.")
        return one_of(options, optional=closer == "]")

    def _steps(self, symbol: str, symbols: Iterator[str]) -> Rest:
        match symbol[0]:
            case "(":
                return (self._group(symbols, ")"),)
            case "[":
                return (self._group(symbols, "]"),)
            case "^" | "$":
                return (_word(*MARKS),)
            case "_":
                return (_word(ANY_WORD),)
            case "~":
                return (_gap(int(symbol[1:])),)
            case "@":
                return (self._terms[symbol[1:]],)
        words = fold_words(symbol)
        if symbol.endswith("*"):
            words[-1] += "*"
        if symbol.startswith("*"):
            words[0] = "*" + words[0]
        self.vocabulary.update(words)
        return tuple(_word(word) for word in words)
