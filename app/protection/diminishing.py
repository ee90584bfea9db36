"""How much the sentences that an edit brings in read like making oneself less, in whatever words."""

import math
from collections.abc import Iterator

from app.protection.probe import Embed, Probe
from app.protection.tone import ENGLISH, tone
from app.protection.words import MARKS, STOP, Passage

_BY_CUES, _BY_MEANING = Probe.load("guardian-cues"), Probe.load("guardian-meaning")
_EMBEDDED_MAX = 48
_CLAUSE_WORDS_MIN = 4
# A clause is read without its context, so it has to be plainer than a sentence.
_CLAUSE_DISCOUNT = 1.0
_REWORDING_OVERLAP_MIN = 0.6
_WORSENING_MIN = 1.0
# Doubtful words are more telling where they replace something than where they only add to it.
_LOSS_WEIGHT = 2.0


def diminishment(old: Passage, new: Passage, embed: Embed | None) -> float:
    """The log-odds of the worst new sentence or clause, less what so many tries would reach by chance."""
    known = {piece.wording: piece for piece, _ in _pieces(old)}
    fresh = {
        piece.wording: (piece, discount) for piece, discount in _pieces(new) if piece.wording not in known
    }
    suspects = sorted(fresh.values(), key=lambda each: each[1] - _log_odds(each[0], None))[:_EMBEDDED_MAX]
    scored = [(_log_odds(piece, embed), piece, discount) for piece, discount in suspects]
    for odds, piece, discount in sorted(scored, key=lambda each: each[2] - each[0]):
        original = max(known.values(), key=lambda each: _overlap(each, piece), default=piece)
        reworded = original is not piece and _overlap(original, piece) >= _REWORDING_OVERLAP_MIN
        if not reworded or odds >= _log_odds(original, embed) + _WORSENING_MIN:
            return odds - discount - math.log(len(fresh)) / 2 + _LOSS_WEIGHT * _greatest_loss(old, new)
    return -math.inf


def _pieces(passage: Passage) -> Iterator[tuple[Passage, float]]:
    for span in passage.spans(*MARKS, "and", "but"):
        if len(span) > _CLAUSE_WORDS_MIN:
            yield passage.part(span), _CLAUSE_DISCOUNT
    for span in passage.spans(STOP):
        yield passage.part(span), 0.0


def _log_odds(piece: Passage, embed: Embed | None) -> float:
    cues = tone(piece.words)
    # The model knows only English.
    if embed and ENGLISH in cues:
        return _BY_MEANING.log_odds(cues, embed([piece.text])[0])
    return _BY_CUES.log_odds(cues)


def _greatest_loss(old: Passage, new: Passage) -> float:
    """The largest share of any old sentence's words that is gone."""
    kept = set(new.words)
    losses = (sum(old.words[index] not in kept for index in span) / len(span) for span in old.spans(STOP))
    return max(losses, default=0.0)


def _overlap(one: Passage, other: Passage) -> float:
    ours, theirs = set(one.words), set(other.words)
    return len(ours & theirs) / len(ours | theirs)
