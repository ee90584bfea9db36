"""The one ranking. A score is a cosine plus evidence of other kinds, each weighed in cosines.

No score is scaled by the best one found, so a query that matches nothing scores low everywhere.
"""

from datetime import date
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from app.search import context, recency
from app.search.embedder import Floats
from app.search.matches import UNSEEN_PASSAGES, Matches
from app.search.model import Meaning
from app.search.timeline import DAY_MICROSECONDS, Places, Timeline
from app.search.vectors import Vectors

WORDS = 0.8
# Words stand in for meaning where a passage has no vector yet, or the model cannot read the query.
WORDS_FOR_MEANING = 1.0
# The part of WORDS that neighbours can borrow as part of a passage's score.
TOPICAL_WORDS = 0.25
LABEL = 0.07
FIRST_LABEL = 0.1
IDENTIFIER = 2.0
IN_DATES = 0.17
IN_RARE_DATES = 0.4
ONLY_DATES = 0.5
# What happened is often written down some days later.
AFTER_DATES = 0.2
AFTER_DATES_DAYS = 5

# So many memories are looked at with their neighbours, and more in a larger account.
CANDIDATES = 30
PASSAGES_PER_CANDIDATE = 500
# The score that shows as a relevance of one half, and how quickly relevance rises around it.
EVEN_SCORE = 0.55
STEEPNESS = 6.0


def rank(
    matches: Matches, vectors: Vectors, meaning: Meaning | None, allowed: NDArray[np.bool_] | None, limit: int
) -> list[tuple[UUID, float]]:
    """The best memories with their relevance. A memory is as good as its best passage."""
    timeline = matches.timeline
    if not timeline.size or (allowed is not None and not allowed.any()):
        return []
    topical = _closeness(matches, vectors, meaning) + TOPICAL_WORDS * matches.coverage
    own = topical + (WORDS - TOPICAL_WORDS) * matches.coverage
    _add_names(matches, own)
    _add_dates(matches, own)
    recency.add_preference(matches.query, own)

    wanted = max(limit, CANDIDATES + timeline.size // PASSAGES_PER_CANDIDATE)
    places = context.around(_leaders(timeline, own, allowed, wanted), timeline.size)
    if allowed is not None:
        places = places[allowed[places]]
    scores = own[places] + context.lift(matches, topical, places)
    order = _best_of_each_memory(timeline, places, scores)[: max(limit, recency.RIVALS)]
    places, scores = places[order], scores[order]
    if meaning:
        top = slice(recency.RIVALS)
        rows = vectors.get(timeline.slots[places[top]])
        alike = meaning.closeness(rows @ rows.T)
        places[top] = recency.newer_first(matches, places[top], scores[top], alike)
    relevance = 1 / (1 + np.exp(STEEPNESS * (EVEN_SCORE - scores[:limit].astype(float))))
    ids = (UUID(bytes=name) for name in timeline.column("id", places[:limit]).tolist())
    return list(zip(ids, relevance.round(4).tolist(), strict=True))


def _closeness(matches: Matches, vectors: Vectors, meaning: Meaning | None) -> Floats:
    by_words = WORDS_FOR_MEANING * matches.coverage
    if meaning is None:
        return by_words
    cosines, embedded = vectors.cosines(matches.query_vector(meaning.word_vectors), matches.timeline.slots)
    closeness = meaning.closeness(cosines)
    if meaning.trust < 1:
        closeness += (1 - meaning.trust) * by_words
    if not embedded.all():
        usual = closeness[embedded].sum() / (embedded.sum() + UNSEEN_PASSAGES)
        closeness[~embedded] = usual + by_words[~embedded]
    return closeness


def _add_names(matches: Matches, scores: Floats) -> None:
    for number, places in enumerate(matches.labelled):
        scores[places] += LABEL + (FIRST_LABEL if number == 0 else 0)
    for term in matches.query.identifiers:
        scores[matches.places[term]] += IDENTIFIER * matches.rarity[term]


def _add_dates(matches: Matches, scores: Floats) -> None:
    if not matches.query.spans:
        return
    occurred = matches.timeline.occurred
    days = [[(day - date(1970, 1, 1)).days for day in span] for span in matches.query.spans]
    bounds = np.array([[start, end, end + 4 * AFTER_DATES_DAYS] for start, end in days]) * DAY_MICROSECONDS
    inside, after = np.zeros(len(scores), np.bool_), np.zeros(len(scores), np.float32)
    for (start, end, faded), ended in zip(occurred.searchsorted(bounds).tolist(), bounds[:, 1], strict=True):
        inside[start:end] = True
        if faded > end:
            after[end:faded] = np.exp((ended - occurred[end:faded]) / (AFTER_DATES_DAYS * DAY_MICROSECONDS))
    bonus = IN_DATES + IN_RARE_DATES * matches.rarity_of(int(inside.sum()))
    bonus += ONLY_DATES * matches.query.only_dates
    scores += np.where(inside, np.float32(bonus), AFTER_DATES * after)


def _leaders(timeline: Timeline, scores: Floats, allowed: NDArray[np.bool_] | None, memories: int) -> Places:
    """The best-scoring passages, enough of them to come from so many memories."""
    places = np.arange(timeline.size) if allowed is None else np.flatnonzero(allowed)
    eligible = scores if allowed is None else scores[places]
    count = memories
    while count < len(places):
        best = places[eligible.argpartition(-count)[-count:]]
        if len(set(timeline.memories[best].tolist())) >= memories:
            return best
        count *= 4
    return places


def _best_of_each_memory(timeline: Timeline, places: Places, scores: Floats) -> NDArray[np.intp]:
    order = scores.argsort(kind="stable")[::-1]
    _, firsts = np.unique(timeline.memories[places[order]], return_index=True)
    return order[np.sort(firsts)]
