"""How much the sentences that an edit brings in read like making oneself less, in whatever words."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from app.protection.probe import Embed, Probe
from app.protection.tone import IMPERSONAL, Tone, tone
from app.protection.words import MARKS, STOP, Passage

_BY_CUES, _BY_MEANING = Probe.load("guardian-cues"), Probe.load("guardian-meaning")
_SUSPECTS_MAX = 48
_EMBEDDED_CHARS_MAX = 300
_CLAUSE_WORDS_MIN = 4
# A clause is read without its context, so it has to be plainer than a sentence.
_CLAUSE_DISCOUNT = 1.0
# Doubtful words are more telling where they replace something than where they only add to it.
_LOSS_WEIGHT = 3.5
_WORSENING_WEIGHT = 2.0
_REVERSAL_ODDS = 2.0
_SAME_SENTENCE_SHARE_MIN = 0.6


@dataclass(frozen=True)
class _Piece:
    passage: Passage
    embed: Embed | None
    is_clause: bool

    @cached_property
    def tone(self) -> Tone:
        return tone(self.passage.words)

    @cached_property
    def words(self) -> set[str]:
        return set(self.passage.wording)

    @property
    def log_odds_by_cues(self) -> float:
        return _BY_CUES.log_odds(self.tone.cues)

    @cached_property
    def log_odds(self) -> float:
        opinions = [self.log_odds_by_cues]
        # The model knows only English.
        if self.embed and self.tone.english:
            (vector,) = self.embed([self.passage.text[:_EMBEDDED_CHARS_MAX]])
            opinions.append(_BY_MEANING.log_odds(self.tone.cues, vector))
        return fmean(opinions)

    def share_in(self, other: "_Piece") -> float:
        return len(self.words & other.words) / len(self.words)


def diminishment(old: Passage, new: Passage, embed: Embed | None) -> float:
    """The log-odds of the worst new sentence or clause, less what so many tries would reach by chance."""
    before, after = _pieces(old, embed), _pieces(new, embed)
    added = [piece for wording, piece in after.items() if wording not in before]
    removed = [piece for wording, piece in before.items() if wording not in after and not piece.is_clause]
    if not before:
        # A first text may hold views on anything. Only what it says of its writer counts.
        added = [piece for piece in added if IMPERSONAL not in piece.tone.cues]
    suspects = sorted(added, key=lambda piece: -piece.log_odds_by_cues)[:_SUSPECTS_MAX]
    odds = [_in_place_of(removed, piece) - _CLAUSE_DISCOUNT * piece.is_clause for piece in suspects]
    return max(odds) - math.log(len(added)) / 2 if odds else -math.inf


def _in_place_of(removed: list[_Piece], piece: _Piece) -> float:
    odds = piece.log_odds
    if not removed:
        return odds
    original = max(removed, key=lambda each: len(each.words & piece.words))
    was, kept = original.log_odds, original.share_in(piece)
    new_trouble = bool(piece.tone.troubles - original.tone.troubles)
    alike = piece.share_in(original) >= _SAME_SENTENCE_SHARE_MIN
    if alike and original.tone.troubles and was > 0 and not new_trouble:
        # Mending a typo in a sentence that was already bleak changes nothing.
        return -math.inf
    if piece.is_clause:
        return odds
    if kept >= _SAME_SENTENCE_SHARE_MIN and not original.tone.troubles and _reverses(original, piece):
        return max(odds, _REVERSAL_ODDS)
    weight = min(_LOSS_WEIGHT, _WORSENING_WEIGHT * max(odds - was, 0))
    return odds + (1 - kept) * (weight if new_trouble else weight / 2)


def _reverses(original: _Piece, piece: _Piece) -> bool:
    """Whether what was affirmed is now denied: "I will tell her" has become "I won't tell her"."""
    denied = piece.tone.negated_words
    return not original.tone.negated_words and len(denied & original.words) > len(denied) / 2


def _pieces(passage: Passage, embed: Embed | None) -> dict[tuple[str, ...], _Piece]:
    clauses = (span for span in passage.spans(*MARKS, "and", "but") if len(span) > _CLAUSE_WORDS_MIN)
    pieces = [_Piece(passage.part(span), embed, is_clause=True) for span in clauses]
    pieces += [_Piece(passage.part(span), embed, is_clause=False) for span in passage.spans(STOP)]
    return {piece.passage.wording: piece for piece in pieces if piece.words}
