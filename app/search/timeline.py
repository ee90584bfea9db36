"""An account's live passages in the order they occurred. Ranking speaks of places on this line."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.search.postings import Slots

Places = NDArray[np.intp]

# What the index knows of each passage.
COLUMNS: dict[str, Any] = {
    "live": np.bool_,
    "id": "V16",
    "version": np.int32,
    "memory": np.int32,  # the slot of its memory's first passage
    "passages": np.int16,
    "type": np.int8,
    "importance": np.float64,
    "occurred": np.int64,  # microseconds since 1970
    "terms": np.int16,
    "asks": np.bool_,
    "tells_when": np.bool_,
    "tells_change": np.bool_,
    "first_person": np.bool_,
}

DAY_MICROSECONDS = 86_400_000_000
SITTING_GAP_MICROSECONDS = DAY_MICROSECONDS // 48
# Passages are taken for a conversation where this many of those within reach ask something.
TALK_REACH = 20
TALK_QUESTIONS = 3


class Timeline:
    """A snapshot: a change to the index makes a new one."""

    def __init__(self, columns: Mapping[str, NDArray[Any]]) -> None:
        self._columns = columns
        live = np.flatnonzero(columns["live"])
        # Stable, so that passages with one time stay in the order they were written.
        self.slots: Slots = live[columns["occurred"][live].argsort(kind="stable")]
        self.size = len(self.slots)
        self.occurred: NDArray[np.int64] = columns["occurred"][self.slots]
        self._places = np.full(len(columns["live"]), -1)
        self._places[self.slots] = np.arange(self.size)
        self._questions_before = np.concatenate(([0], columns["asks"][self.slots].cumsum()))

    def places(self, slots: Slots) -> Places:
        found = self._places[slots]
        return found if self.size == len(self._places) else found[found >= 0]

    def column(self, name: str, places: Places) -> NDArray[Any]:
        return self._columns[name][self.slots[places]]

    def talk(self, places: Places) -> NDArray[np.float64]:
        """From 0 among notes that stand alone to 1 within a conversation, where turns lean on each other."""
        before = self._questions_before
        questions = before.take(places + TALK_REACH, mode="clip") - before.take(
            places - TALK_REACH, mode="clip"
        )
        share: NDArray[np.float64] = np.minimum(questions / TALK_QUESTIONS, 1)
        return share
