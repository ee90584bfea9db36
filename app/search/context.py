"""What a passage gains from those around it.

A turn of a conversation often makes sense only beside its neighbours ("Yes, in Lisbon"), as does a passage
of a long memory. Notes that stand alone gain nothing, even when they were written together.
"""

import numpy as np

from app.search.embedder import Floats
from app.search.matches import Matches
from app.search.timeline import SITTING_GAP_MICROSECONDS, Places

REACH = 4
STEPS = np.arange(-REACH, REACH + 1)
# How much a query word counts when only the neighbour at each step holds it.
WORD_CARRY = np.array([0, 0, 0.7, 1, 1, 0.7, 0.5, 0, 0], np.float32)

NEARBY_WORDS = 0.5
# Shares of the distance to a better neighbour's score.
BEST_NEIGHBOUR = 0.5
QUESTION_BEFORE = 0.3
# Much of a conversation is small talk. These tell the turns that say something.
SUBSTANCE = 0.05
FIRST_PERSON = 0.04
ASKING = -0.02
TELLS_WHEN = 0.03
TELLS_WHEN_IF_ASKED = 0.1
USUAL_TERMS = 20


def around(places: Places, size: int) -> Places:
    return np.unique((places[:, np.newaxis] + STEPS).clip(0, size - 1))


def lift(matches: Matches, topical: Floats, places: Places) -> Floats:
    timeline = matches.timeline
    unclipped = places[:, np.newaxis] + STEPS
    window = unclipped.clip(0, timeline.size - 1)
    occurred, memory = timeline.occurred[window], timeline.column("memory", window)
    together = np.abs(occurred - occurred[:, REACH, np.newaxis]) <= SITTING_GAP_MICROSECONDS
    together &= window == unclipped
    talk = timeline.talk(places) * (together.sum(axis=1) > 1)
    bonds = np.maximum(talk[:, np.newaxis], memory == memory[:, REACH, np.newaxis]) * together

    shortfall = np.maximum(topical[window] - topical[places, np.newaxis], 0) * bonds
    answers = shortfall[:, REACH - 1] * timeline.column("asks", window[:, REACH - 1])
    gain: Floats = (
        BEST_NEIGHBOUR * shortfall.max(axis=1)
        + QUESTION_BEFORE * answers
        + NEARBY_WORDS * _nearby_words(matches, window, bonds * WORD_CARRY)
        + talk * _worth(matches, places)
    )
    return gain


def _nearby_words(matches: Matches, window: Places, carry: Floats) -> Floats:
    """The part of the query that a passage's neighbours cover and it does not."""
    gained = np.zeros(len(window), np.float32)
    for term, share in matches.shares.items():
        holds = np.zeros(matches.timeline.size, np.bool_)
        holds[matches.places[term]] = True
        near = holds[window]
        gained += share * (near * carry).max(axis=1) * ~near[:, REACH]
    return gained


def _worth(matches: Matches, places: Places) -> Floats:
    column = matches.timeline.column
    terms = np.minimum(column("terms", places), 2 * USUAL_TERMS)
    worth: Floats = (
        SUBSTANCE * np.log((terms + 1) / USUAL_TERMS)
        + FIRST_PERSON * (column("first_person", places) - 1.0)
        + ASKING * column("asks", places)
        + (TELLS_WHEN_IF_ASKED if matches.query.asks_when else TELLS_WHEN) * column("tells_when", places)
    )
    return worth
