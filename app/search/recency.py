"""Facts change. Of two memories on one fact, the newer comes first."""

import numpy as np
from numpy.typing import NDArray

from app.search.cues import Cue
from app.search.embedder import Floats
from app.search.matches import Matches
from app.search.query import Query
from app.search.timeline import Places

# What the newest passage has over the oldest.
NEWEST = 0.01
NEWEST_IF_ASKED = 0.18

RIVALS = 10
# The cosine from which two passages are on one fact. It is lower when the newer announces a change, and
# higher within conversations, where people come back to a subject without taking anything back.
SAME_FACT = 0.62
IF_CHANGED = -0.15
IF_TALK = 0.35
# The part of the older one's score that the newer must reach.
NEAR_ENOUGH = 0.87
NEAR_ENOUGH_IF_CHANGED = 0.68


def add_preference(query: Query, scores: Floats) -> None:
    bonus = NEWEST_IF_ASKED if query.wants_latest else NEWEST
    scores += np.arange(-len(scores), 0, dtype=np.float32) * np.float32(bonus / len(scores))


def newer_first(matches: Matches, places: Places, scores: Floats, alike: Floats) -> Places:
    """Reorder the rivals, which come best first with their cosines to each other."""
    if matches.query.wants_earlier or matches.query.spans:
        return places
    order: list[int] = []
    for rival, replaces in enumerate(_replaces(matches, places, scores, alike).tolist()):
        order.insert(next((at for at, other in enumerate(order) if replaces[other]), rival), rival)
    return places[order]


def _replaces(matches: Matches, places: Places, scores: Floats, alike: Floats) -> NDArray[np.bool_]:
    """Whether the passage of each row replaces that of each column."""
    changed, covered = matches.timeline.has(Cue.TELLS_CHANGE, places), matches.coverage[places]
    needed = SAME_FACT + IF_CHANGED * changed + IF_TALK * matches.timeline.talk(places)
    near_enough = np.where(changed, NEAR_ENOUGH_IF_CHANGED, NEAR_ENOUGH)
    # A query word that only the older one holds may be the very thing asked for.
    as_apt = np.greater_equal.outer(covered, covered) | np.greater.outer(changed, changed)
    replaces: NDArray[np.bool_] = (
        np.greater.outer(places, places)
        & (alike >= needed[:, np.newaxis])
        & (scores[:, np.newaxis] >= np.outer(near_enough, scores))
        & as_apt
    )
    return replaces
