"""The model that the settings name, measured so that one ranking suits any model."""

import hashlib
import string
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.core.settings import Settings
from app.search.embedder import Embedder, Floats
from app.search.endpoint import EndpointEmbedder
from app.search.files import DEFAULT_MODEL, locate
from app.search.glossary import Glossary
from app.search.local import LocalEmbedder
from app.search.passages import SPLIT_VERSION
from app.search.query import Query

_UNRELATED = (
    "The weather is cold and it is snowing today.",
    "Our invoice was paid by bank transfer.",
    "She plays the violin in an orchestra.",
    "Restart the server after changing its configuration.",
    "Add two eggs and whisk the batter.",
)
# The first of those, in two other scripts.
_TRANSLATED = ("今天天气很冷，正在下雪。", "Сегодня холодно и идёт снег.")
_TRANSLATION_MARGIN = 0.3
FOREIGN_SCRIPT_TRUST = 0.2


@dataclass(frozen=True, slots=True)
class Meaning:
    """The query as a model read it."""

    # A row for each word, or a single row for them all.
    word_vectors: Floats
    floor: float
    # From 0 to 1. An English model finds all Thai, or all Russian, alike.
    trust: float

    def closeness(self, cosines: Floats) -> Floats:
        """Cosines on one scale for every model, with 0 for unrelated texts."""
        return (cosines - np.float32(self.floor)) * np.float32(self.trust / (1 - self.floor))


class Model:
    """Loading one blocks, as do all methods but `skim`; they may raise ModelError."""

    def __init__(self, chosen: Settings) -> None:
        self.embedder = embedder = _embedder(chosen)
        # The default model's embedder, which alone is known to rank as well from a glossary.
        self.default = embedder if isinstance(embedder, LocalEmbedder) and is_default(chosen) else None
        self._glossary = Glossary(self.default) if self.default else None
        self._query_prefix = chosen.query_prefix.split()
        self._passage_prefix = chosen.passage_prefix.split()
        probes = self.embed_passages([*_UNRELATED, *_TRANSLATED])
        self.width: int = probes.shape[1]
        recipe = f"{self.embedder.fingerprint} {self.width} {self._passage_prefix} {SPLIT_VERSION}"
        # Stored beside every vector. Vectors are compared only under one identity.
        self.identity = hashlib.sha256(recipe.encode()).hexdigest()[:16]
        count = len(_UNRELATED)
        cosines = probes @ probes[:count].T
        # The cosine of texts that have nothing in common: about 0 for some models and 0.7 for others.
        self.floor = min(float(cosines[np.triu_indices(count, 1)].mean()), 0.95)
        margin = cosines[count:, 0].mean() - cosines[count:, 1:].mean()
        self.multilingual = bool(margin > _TRANSLATION_MARGIN * (1 - self.floor))

    def embed_passages(self, passages: Sequence[str]) -> Floats:
        return self.embedder.embed_passages(
            [" ".join([*self._passage_prefix, passage]) for passage in passages]
        )

    def read(self, query: Query) -> Meaning:
        rows = self.embedder.embed_words([*self._query_prefix, *query.words])
        return self._meaning(query, rows[-len(query.words) :])

    def skim(self, query: Query) -> Meaning | None:
        """The query word by word, at once; None for a model that has no glossary."""
        if not self._glossary:
            return None
        telling = [
            _bare(word) if terms else "" for word, terms in zip(query.words, query.word_terms, strict=True)
        ]
        return self._meaning(query, self._glossary.embed_words(telling)) if any(telling) else None

    def _meaning(self, query: Query, word_vectors: Floats) -> Meaning:
        trust = 1 if self.multilingual else max(query.latin_share, FOREIGN_SCRIPT_TRUST)
        return Meaning(word_vectors, self.floor, trust)


def is_default(chosen: Settings) -> bool:
    return chosen.model == DEFAULT_MODEL and not chosen.model_file and not chosen.embedding_url


def _bare(word: str) -> str:
    return word.strip(string.punctuation).removesuffix("'s").removesuffix("’s")


def _embedder(chosen: Settings) -> Embedder:
    if chosen.embedding_url:
        key = chosen.embedding_key.get_secret_value() if chosen.embedding_key else None
        return EndpointEmbedder(chosen.embedding_url, chosen.model, key)
    return LocalEmbedder(locate(chosen.model, chosen.model_file))
