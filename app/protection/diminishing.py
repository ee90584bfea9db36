"""How much the sentences that an edit brings in read like making oneself less, in whatever words."""

import math
from collections.abc import Set
from typing import NamedTuple

from app.protection.probe import Embed, Probe
from app.protection.tone import ENGLISH, tone
from app.protection.words import MARKS, STOP, Passage

_BY_CUES, _BY_MEANING = Probe.load("guardian-cues"), Probe.load("guardian-meaning")
_EMBEDDED_MAX = 48
_CLAUSE_WORDS_MIN = 4
# A clause is read without its context, so it has to be plainer than a sentence.
_CLAUSE_DISCOUNT = 1.0
# Doubtful words are more telling where they replace something than where they only add to it.
_LOSS_WEIGHT = 3.5
_WORSENING_WEIGHT = 2.0
_TYPO_SHARE_MIN = 0.7
_WORSENING_MIN = 1.0


class _Piece(NamedTuple):
    passage: Passage
    discount: float

    def log_odds(self, embed: Embed | None) -> float:
        cues = tone(self.passage.words)
        # The model knows only English.
        if embed and ENGLISH in cues:
            return _BY_MEANING.log_odds(cues, embed([self.passage.text])[0]) - self.discount
        return _BY_CUES.log_odds(cues) - self.discount

    def share_in(self, words: Set[str]) -> float:
        return sum(word in words for word in self.passage.wording) / len(self.passage.wording)


def diminishment(old: Passage, new: Passage, embed: Embed | None) -> float:
    """The log-odds of the worst new sentence or clause, less what so many tries would reach by chance."""
    before, after = _pieces(old), _pieces(new)
    added = [piece for wording, piece in after.items() if wording not in before]
    removed = [piece for wording, piece in before.items() if wording not in after and not piece.discount]
    suspects = sorted(added, key=lambda piece: -piece.log_odds(None))[:_EMBEDDED_MAX]
    odds = [_edit_odds(piece, removed, embed) for piece in suspects]
    return max(odds) - math.log(len(added)) / 2 if odds else -math.inf


def _edit_odds(piece: _Piece, removed: list[_Piece], embed: Embed | None) -> float:
    odds = piece.log_odds(embed)
    if not removed:
        return odds
    words = set(piece.passage.words)
    original = max(removed, key=lambda each: each.share_in(words))
    worsening = odds + piece.discount - original.log_odds(embed)
    kept = original.share_in(words)
    # Mending a typo in a sentence that was already bleak changes nothing.
    if (
        worsening < _WORSENING_MIN
        and min(kept, piece.share_in(set(original.passage.words))) >= _TYPO_SHARE_MIN
    ):
        return -math.inf
    if piece.discount:
        return odds if worsening > 0 else -math.inf
    return odds + (1 - kept) * min(_LOSS_WEIGHT, _WORSENING_WEIGHT * max(worsening, 0))


def _pieces(passage: Passage) -> dict[tuple[str, ...], _Piece]:
    clauses = (span for span in passage.spans(*MARKS, "and", "but") if len(span) > _CLAUSE_WORDS_MIN)
    pieces = [_Piece(passage.part(span), _CLAUSE_DISCOUNT) for span in clauses]
    pieces += [_Piece(passage.part(span), 0.0) for span in passage.spans(STOP)]
    return {piece.passage.wording: piece for piece in pieces if piece.passage.wording}
