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

_NO_SLOTS = np.empty(0, np.intp)


class Postings:
    """Two sorted runs: new entries join the short one, which is merged into the long one now and then."""

    def __init__(self) -> None:
        self._settled, self._recent = np.empty(0, np.int64), np.empty(0, np.int64)

    @property
    def nbytes(self) -> int:
        return self._settled.nbytes + self._recent.nbytes

    def add(self, first_slot: int, passages: Sequence[Collection[str]]) -> NDArray[np.intp]:
        """Returns, for each passage, how many terms it is the first to hold."""
        slots = np.arange(first_slot, first_slot + len(passages)).repeat([len(terms) for terms in passages])
        entries = np.sort(_keys(list(chain.from_iterable(passages))) | slots)
        _merge_into(self._recent, entries)
        firsts = _unpreceded(_unpreceded(entries, self._recent), self._settled)
        if len(self._recent) > RECENT_ENTRIES + len(self._settled) // 64:
            _merge_into(self._settled, self._recent)
            self._recent = np.empty(0, np.int64)
        return np.bincount((firsts & SLOTS_MAX - 1) - first_slot, minlength=len(passages))

    def find(self, terms: Sequence[str]) -> list[Slots]:
        keys = _keys(terms)
        bounds = np.stack((keys, keys | SLOTS_MAX - 1), axis=1)
        settled, recent = (run.searchsorted(bounds).tolist() for run in (self._settled, self._recent))
        return [
            np.concatenate((self._settled[slice(*old)], self._recent[slice(*new)])) & SLOTS_MAX - 1
            if old[0] < old[1] or new[0] < new[1]
            else _NO_SLOTS
            for old, new in zip(settled, recent, strict=True)
        ]


def _keys(terms: Sequence[str]) -> NDArray[np.int64]:
    # Python's hash differs between processes, which is fine: postings never leave this one.
    return np.fromiter(map(hash, terms), np.int64, len(terms)) << SLOT_BITS


def _unpreceded(entries: NDArray[np.int64], run: NDArray[np.int64]) -> NDArray[np.int64]:
    """The entries whose term the run does not have in an earlier slot."""
    kept: NDArray[np.int64] = entries[run.searchsorted(entries & -SLOTS_MAX) == run.searchsorted(entries)]
    return kept


def _merge_into(run: NDArray[np.int64], more: NDArray[np.int64]) -> None:
    # In place, so that a large run is never held twice. The stable sort merges two runs in one pass.
    run.resize(len(run) + len(more), refcheck=False)
    run[len(run) - len(more) :] = more
    run.sort(kind="stable")
