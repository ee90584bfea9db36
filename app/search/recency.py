"""Facts change. Of two memories that say much the same thing, the newer comes first."""

import numpy as np

from app.search.embedder import Floats
from app.search.matches import Matches
from app.search.query import Query
from app.search.timeline import Places
from app.search.vectors import Vectors

# What the newest passage has over the oldest.
NEWEST = 0.01
NEWEST_IF_ASKED = 0.15

RIVALS = 10
# Two passages are on one fact from this cosine on.
SAME_FACT = 0.5
LEAD_FORGIVEN = 0.25


def add_preference(query: Query, scores: Floats) -> None:
    bonus = NEWEST_IF_ASKED if query.wants_latest else NEWEST
    scores += np.arange(-len(scores), 0, dtype=np.float32) * np.float32(bonus / len(scores))


def newer_first(matches: Matches, vectors: Vectors, floor: float, places: Places, scores: Floats) -> Places:
    """Reorder the first few places, which come best first."""
    if matches.query.wants_earlier:
        return places
    top, scores = places[:RIVALS], scores[:RIVALS]
    rows = vectors.get(matches.timeline.slots[top])
    alike = (rows @ rows.T - floor) / (1 - floor)
    lead = scores[:, np.newaxis] - scores
    outdated_by = (top[:, np.newaxis] < top) & (alike >= SAME_FACT) & (lead <= LEAD_FORGIVEN)
    order: list[int] = []
    for rival, older in enumerate(outdated_by.T.tolist()):
        order.insert(next((at for at, other in enumerate(order) if older[other]), rival), rival)
    return np.concatenate((top[order], places[RIVALS:]))
