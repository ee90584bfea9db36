"""What a passage gains from those around it.

A turn of a conversation often makes sense only beside its neighbours ("Yes, in Lisbon"), as does a passage
of a long memory. Notes that stand alone gain nothing, even when they were written together.
"""

from heapq import nlargest

import numpy as np
from numpy.typing import NDArray

from app.search.cues import Cue
from app.search.embedder import Floats
from app.search.matches import Matches
from app.search.timeline import Places

# A window has a column for each passage, and a row for each step away from it.
REACH = 4
STEPS = np.arange(-REACH, REACH + 1)[:, np.newaxis]
BEFORE, SELF = REACH - 1, REACH

# How much a query word counts when a passage lacks it and another holds it: at each of these steps,
# and anywhere in the sitting.
CARRY_ROWS = slice(REACH - 2, REACH + 3)
CARRY = np.array([0.37, 0.52, 0, 0.37, 0.26], np.float32)[:, np.newaxis]
SITTING_CARRY = 0.2
CARRIED_TERMS_MAX = 16

# The share of the way to its best neighbour's score that a passage is lifted, and further for an answer.
BEST_NEIGHBOUR = 0.55
ANSWER = 0.4

# Much of a conversation is small talk. These tell the turns that say something.
NEW_TERMS = 0.04
OPENS_SITTING = 0.04
CUES = {Cue.FIRST_PERSON: 0.035, Cue.TELLS_WHEN: 0.04, Cue.ENDS_ASKING: -0.03}
TELLS_WHEN_IF_ASKED = 0.11
USUAL_WORTH = 0.08
_CUE_WORTH = np.array([sum(CUES[cue] for cue in CUES if cue & cues) for cues in range(256)], np.float32)


def around(places: Places, size: int) -> Places:
    near = np.zeros(size + 2 * REACH, np.bool_)
    near[places + STEPS + REACH] = True
    return near[REACH:-REACH].nonzero()[0]


def lift(matches: Matches, topical: Floats, places: Places) -> Floats:
    timeline = matches.timeline
    unclipped = places + STEPS
    window = np.minimum(np.maximum(unclipped, 0), timeline.size - 1)
    sitting, memory = timeline.sittings[window], timeline.memories[window]
    together = (sitting == sitting[SELF]) & (window == unclipped)
    talk = timeline.talk(places) * (together[BEFORE] | together[SELF + 1])
    bonds = np.maximum(talk, memory == memory[SELF]) * together

    near = topical[window]
    shortfall = np.maximum(near - near[SELF], 0) * bonds
    answers = timeline.has(Cue.ASKS, window[BEFORE])
    gain: Floats = (
        BEST_NEIGHBOUR * shortfall.max(axis=0)
        + ANSWER * answers * shortfall[BEFORE]
        + _carried_words(matches, window, bonds, talk)
        + talk * _worth(matches, places, opens=~together[BEFORE])
    )
    return gain


def _carried_words(matches: Matches, window: Places, bonds: Floats, talk: Floats) -> Floats:
    timeline = matches.timeline
    terms = nlargest(CARRIED_TERMS_MAX, matches.shares, key=matches.shares.__getitem__)
    in_passage = np.zeros((len(terms), timeline.size), np.bool_)
    in_sitting = np.zeros((len(terms), timeline.sittings[-1] + 1), np.bool_)
    for row, term in enumerate(terms):
        in_passage[row, matches.places[term]] = True
        in_sitting[row, timeline.sittings[matches.places[term]]] = True
    beside = (in_passage.take(window[CARRY_ROWS], axis=1) * (bonds[CARRY_ROWS] * CARRY)).max(axis=1)
    further = in_sitting.take(timeline.sittings[window[SELF]], axis=1) * (SITTING_CARRY * talk)
    carried = (beside + further) * ~in_passage.take(window[SELF], axis=1)
    gain: Floats = np.array([matches.shares[term] for term in terms], np.float32) @ carried
    return gain


def _worth(matches: Matches, places: Places, opens: NDArray[np.bool_]) -> Floats:
    timeline = matches.timeline
    worth: Floats = (
        _CUE_WORTH[timeline.column("cues", places)]
        + NEW_TERMS * np.log1p(timeline.column("new_terms", places))
        + OPENS_SITTING * opens
        - USUAL_WORTH
    )
    if matches.query.asks_when:
        worth += TELLS_WHEN_IF_ASKED * timeline.has(Cue.TELLS_WHEN, places)
    return worth
