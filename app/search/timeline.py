"""An account's live passages in the order they occurred. Ranking speaks of places on this line."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.search.cues import Cue
from app.search.embedder import Floats
from app.search.postings import Slots

Places = NDArray[np.intp]

DAY_MICROSECONDS = 86_400_000_000
# A sitting is a run of passages with no longer gap than this.
SITTING_GAP_MICROSECONDS = DAY_MICROSECONDS // 48
# Passages are taken for a conversation where this many of those within reach ask something.
TALK_REACH = 20
TALK_QUESTIONS = 3


class Timeline:
    """A snapshot of the index's columns: a change to the index makes a new one."""

    def __init__(self, columns: Mapping[str, NDArray[Any]]) -> None:
        self._columns = columns
        live = columns["live"].nonzero()[0]
        # Stable, so that passages with one time stay in the order they were written.
        self.slots: Slots = live[columns["occurred"][live].argsort(kind="stable")]
        self.size = len(self.slots)
        self.occurred: NDArray[np.int64] = columns["occurred"][self.slots]
        self.memories: NDArray[np.int32] = columns["memory"][self.slots]
        self.sittings = np.zeros(self.size, np.intp)
        (self.occurred[1:] - self.occurred[:-1] > SITTING_GAP_MICROSECONDS).cumsum(out=self.sittings[1:])
        self._places = np.full(len(columns["live"]), -1)
        self._places[self.slots] = np.arange(self.size)
        self._questions_before = np.zeros(self.size + 1, np.float32)
        self.has(Cue.ASKS, slice(None)).cumsum(out=self._questions_before[1:])

    def places(self, slots: Slots) -> Places:
        found = self._places[slots]
        return found if self.size == len(self._places) else found[found >= 0]

    def column(self, name: str, places: Places | slice) -> NDArray[Any]:
        return self._columns[name][self.slots[places]]

    def has(self, cue: Cue, places: Places | slice) -> NDArray[np.bool_]:
        held: NDArray[np.bool_] = self.column("cues", places) & cue.value != 0
        return held

    def talk(self, places: Places) -> Floats:
        """From 0 among notes that stand alone to 1 within a conversation, where turns lean on each other."""
        first = self._questions_before.take(places - TALK_REACH, mode="clip")
        last = self._questions_before.take(places + TALK_REACH, mode="clip")
        share: Floats = np.minimum((last - first) / TALK_QUESTIONS, 1)
        return share
