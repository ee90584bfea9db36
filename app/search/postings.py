"""Which passages hold which terms, at eight bytes a pair and with no vocabulary to keep."""

from collections.abc import Collection, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

Slots = NDArray[np.intp]

# An entry is 40 bits of the term's hash, then the passage's slot, so sorting groups a term's slots.
SLOT_BITS = 24
SLOTS_MAX = 1 << SLOT_BITS
RECENT_ENTRIES = 8192


class Postings:
    """Two sorted runs: new entries join the short one, which is merged into the long one now and then."""

    def __init__(self) -> None:
        self._settled = self._recent = np.empty(0, np.int64)

    @property
    def nbytes(self) -> int:
        return self._settled.nbytes + self._recent.nbytes

    def add(self, first_slot: int, passages: Sequence[Collection[str]]) -> NDArray[np.intp]:
        """Returns, for each passage, how many terms it is the first to hold."""
        slots = np.arange(first_slot, first_slot + len(passages)).repeat([len(terms) for terms in passages])
        entries = np.sort(_keys(list(chain.from_iterable(passages))) | slots)
        self._recent = _merged(self._recent, entries)
        firsts = entries[~(_preceded(self._recent, entries) | _preceded(self._settled, entries))]
        if len(self._recent) > RECENT_ENTRIES + len(self._settled) // 32:
            self._settled, self._recent = _merged(self._settled, self._recent), np.empty(0, np.int64)
        return np.bincount((firsts & SLOTS_MAX - 1) - first_slot, minlength=len(passages))

    def find(self, terms: Sequence[str]) -> list[Slots]:
        keys = _keys(terms)
        bounds = np.stack((keys, keys | SLOTS_MAX - 1), axis=1)
        settled, recent = (run.searchsorted(bounds).tolist() for run in (self._settled, self._recent))
        return [
            np.concatenate((self._settled[slice(*old)], self._recent[slice(*new)])) & SLOTS_MAX - 1
            for old, new in zip(settled, recent, strict=True)
        ]


def _keys(terms: Sequence[str]) -> NDArray[np.int64]:
    # Python's hash differs between processes, which is fine: postings never leave this one.
    return np.fromiter(map(hash, terms), np.int64, len(terms)) << SLOT_BITS


def _preceded(run: NDArray[np.int64], entries: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether the run has each entry's term in an earlier slot."""
    earlier: NDArray[np.bool_] = run.searchsorted(entries & -SLOTS_MAX) < run.searchsorted(entries)
    return earlier


def _merged(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    both = np.concatenate((first, second))
    # The stable sort finds the two runs and merges them in one pass.
    both.sort(kind="stable")
    return both
