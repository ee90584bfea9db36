"""Where a query's terms occur in an account, and how much each occurrence says."""

from math import log

import numpy as np

from app.search.embedder import Floats, unit
from app.search.index import Index, label_term
from app.search.query import Query
from app.search.timeline import Places

# Rarity is judged as if the account held this many more passages, so that a new account's words still count.
UNSEEN_PASSAGES = 20
# Added to the query's whole weight: covering a query of one common word proves little.
DOUBT = 1.8
FUNCTION_WORD_WEIGHT = 0.2
STRONG_KNOWN = 0.7
STRONG_BEST = 0.45
# Among more passages than this, a few words meet by chance.
STRONG_PASSAGES_MAX = 20_000


class Matches:
    def __init__(self, index: Index, query: Query) -> None:
        self.query = query
        self.timeline = timeline = index.timeline
        found = index.postings.find([*query.terms, *map(label_term, query.terms)])
        count = len(query.terms)
        self.places = {term: timeline.places(slots) for term, slots in zip(query.terms, found, strict=False)}
        # The passages whose label the query names, for each such label in the query's order.
        self.labelled: list[Places] = [timeline.places(slots) for slots in found[count:] if len(slots)]
        self.rarity = {term: self.rarity_of(len(places)) for term, places in self.places.items()}
        whole = sum(self.rarity.values()) + DOUBT
        # The part of the query that each term covers. Words that no memory holds keep theirs, so a
        # paraphrase is not decided by the one word that it happens to share.
        self.shares = {term: rarity / whole for term, rarity in self.rarity.items() if len(self.places[term])}
        self.coverage = np.zeros(timeline.size, np.float32)
        for term, share in self.shares.items():
            self.coverage[self.places[term]] += share

    @property
    def strong(self) -> bool:
        """Whether the words alone go far: the account knows most of them, and one passage holds many."""
        if self.timeline.size > STRONG_PASSAGES_MAX:
            return False
        asked = sum(self.rarity.values())
        known = sum(self.rarity[term] for term in self.shares)
        best = float(self.coverage.max(initial=0)) * (asked + DOUBT)
        return known > STRONG_KNOWN * asked and best > STRONG_BEST * asked

    def rarity_of(self, holders: int) -> float:
        """From 1 for what no passage holds down to 0 for what all do."""
        size = self.timeline.size + UNSEEN_PASSAGES
        return log(size / (holders + 0.5)) / log(size / 0.5)

    def query_vector(self, word_vectors: Floats) -> Floats:
        """The query's meaning, leaning on the words that tell this account's memories apart."""
        if len(word_vectors) == 1:
            return unit(word_vectors[0])
        weights = [
            max([FUNCTION_WORD_WEIGHT, *(self.rarity[term] for term in terms)])
            for terms in self.query.word_terms
        ]
        return unit(np.array(weights, np.float32) @ word_vectors)
