"""How much the sentences that an edit brings in read like making oneself less, in whatever words."""

import math
from statistics import fmean

from app.protection.changes import Change, difference
from app.protection.probe import Embed, Probe
from app.protection.tone import IMPERSONAL
from app.protection.words import Passage

_BY_WORDS, _BY_MEANING = Probe.load("guardian-words"), Probe.load("guardian-meaning")
_SUSPECTS_MAX = 32
# A clause is read without its context, so it has to be plainer than a sentence.
_CLAUSE_DISCOUNT = 1.0
_REVERSAL_ODDS = 2.0


def diminishment(old: Passage, new: Passage, embed: Embed | None) -> float:
    """The log-odds of the worst new sentence or clause, less what so many tries would reach by chance."""
    added, removed = difference(old, new)
    if not old.wording:
        # A first text may hold views on anything. Only what it says of its writer counts.
        added = [piece for piece in added if IMPERSONAL not in piece.tone.cues]
    suspects = sorted(added, key=lambda piece: -_BY_WORDS.log_odds(piece.features))[:_SUSPECTS_MAX]
    changes = [Change.of(piece, removed) for piece in suspects]
    respelt = [change.piece for change in changes if change.respells]
    odds = [
        _log_odds(change, embed)
        for change in changes
        if not any(change.piece.passage.text in sentence.passage.text for sentence in respelt)
    ]
    return max(odds) - math.log(len(added)) / 2 if odds else -math.inf


def _log_odds(change: Change, embed: Embed | None) -> float:
    if change.original and change.retouches_trouble and _BY_WORDS.log_odds(change.original.features) > 0:
        # Mending a typo in a sentence that was already bleak changes nothing.
        return -math.inf
    opinions = [_BY_WORDS.log_odds(change.features)]
    # The model knows only English.
    if embed and change.piece.tone.english:
        opinions.append(_BY_MEANING.log_odds(change.features, change.meaning(embed)))
    odds = fmean(opinions) - _CLAUSE_DISCOUNT * change.piece.is_clause
    return max(odds, _REVERSAL_ODDS) if change.reverses else odds
