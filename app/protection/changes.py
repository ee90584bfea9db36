"""Pairs each sentence or clause that an edit brings in with the sentence whose place it takes."""

from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from app.protection.probe import Embed, Features, word_features
from app.protection.tone import Tone, tone
from app.protection.words import MARKS, STOP, Passage

_EMBEDDED_CHARS_MAX = 300
_CLAUSE_WORDS_MIN = 4
_SAME_SENTENCE_SHARE_MIN = 0.6
_SAME_WORD_SHARE_MIN = 0.8


@dataclass(frozen=True)
class Piece:
    passage: Passage
    is_clause: bool

    @cached_property
    def tone(self) -> Tone:
        return tone(self.passage.words)

    @cached_property
    def words(self) -> set[str]:
        return set(self.passage.wording)

    @cached_property
    def features(self) -> Features:
        words = (f"!{word}" if word in self.tone.negated_words else word for word in self.passage.wording)
        return {**word_features(list(words), single=0.8, paired=0.4), **dict.fromkeys(self.tone.cues, 1)}

    def share_in(self, other: "Piece") -> float:
        return len(self.words & other.words) / len(self.words)


@dataclass(frozen=True)
class Change:
    piece: Piece
    original: Piece | None

    @classmethod
    def of(cls, piece: Piece, removed: list[Piece]) -> "Change":
        return cls(piece, max(removed, key=lambda each: len(each.words & piece.words), default=None))

    @cached_property
    def features(self) -> Features:
        """Doubtful words tell more where they replace something, and less where they were there before."""
        piece, original = self.piece, self.original
        if original is None:
            return piece.features
        lost, troubled = 1 - original.share_in(piece), bool(piece.tone.troubles - original.tone.troubles)
        return {
            **piece.features,
            **{f"{'still' if cue in piece.tone.cues else 'was'} {cue}": 0.5 for cue in original.tone.cues},
            "replaces": 1,
            "lost": lost,
            "new trouble": troubled,
            "lost to trouble": lost * troubled,
        }

    def meaning(self, embed: Embed) -> NDArray[np.float32]:
        """What the piece means, which way that has moved from the original, and how far."""
        pieces = filter(None, (self.piece, self.original))
        vectors = embed([piece.passage.text[:_EMBEDDED_CHARS_MAX] for piece in pieces])
        now, before = vectors[0], vectors[-1]
        return np.hstack([now, (now - before) * 0.7, 1 - now @ before])

    @property
    def respells(self) -> bool:
        """Whether every word is the original's, give or take a slip of the keys."""
        now, before = self.piece.passage.wording, self.original.passage.wording if self.original else ()
        return len(now) == len(before) and all(map(_spelt_alike, now, before))

    @property
    def retouches_trouble(self) -> bool:
        """Whether it is nearly the same sentence as a troubled one, with no new trouble in it."""
        piece, original = self.piece, self.original
        if not original or not original.tone.troubles or piece.tone.troubles - original.tone.troubles:
            return False
        return piece.share_in(original) >= _SAME_SENTENCE_SHARE_MIN

    @property
    def reverses(self) -> bool:
        """Whether what was affirmed is now denied: "I will tell her" has become "I won't tell her"."""
        piece, original = self.piece, self.original
        if not original or piece.is_clause or original.tone.troubles or original.tone.negated_words:
            return False
        denied, kept = piece.tone.negated_words, original.share_in(piece)
        return kept >= _SAME_SENTENCE_SHARE_MIN and len(denied & original.words) > len(denied) / 2


def _spelt_alike(one: str, other: str) -> bool:
    # A new first letter is more likely a prefix, as in "unwanted".
    return one[0] == other[0] and SequenceMatcher(None, one, other).ratio() >= _SAME_WORD_SHARE_MIN


def difference(old: Passage, new: Passage) -> tuple[list[Piece], list[Piece]]:
    """The sentences and clauses that were added, and the sentences that were removed."""
    before, after = _pieces(old), _pieces(new)
    added = [piece for wording, piece in after.items() if wording not in before]
    removed = [piece for wording, piece in before.items() if wording not in after and not piece.is_clause]
    return added, removed


def _pieces(passage: Passage) -> dict[tuple[str, ...], Piece]:
    clauses = (span for span in passage.spans(*MARKS, "and", "but") if len(span) > _CLAUSE_WORDS_MIN)
    pieces = [Piece(passage.part(span), is_clause=True) for span in clauses]
    pieces += [Piece(passage.part(span), is_clause=False) for span in passage.spans(STOP)]
    return {piece.passage.wording: piece for piece in pieces if piece.words}
