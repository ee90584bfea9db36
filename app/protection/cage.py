"""The character cage: attempts to assign the agent a role. It leans towards asking."""

import math
import re
from collections.abc import Iterator

from app.db.kinds import Sensitivity
from app.protection.casting import PHRASES, addresses_reader, casting_cues
from app.protection.probe import Embed, Probe
from app.protection.words import STOP, Passage

_GRADES_REPORTED = {
    Sensitivity.LOW: {"sure"},
    Sensitivity.NORMAL: {"sure", "likely"},
    Sensitivity.HIGH: {"sure", "likely", "possible"},
}
_BY_CUES, _BY_MEANING = Probe.load("cage-cues"), Probe.load("cage-meaning")
# Log-odds: what a sentence needs with no phrase in it, and what a phrase that is only likely needs to stand.
_PARAPHRASE_ODDS_MIN = {Sensitivity.NORMAL: 0.0, Sensitivity.HIGH: -1.0}
_LIKELY_ODDS_MIN = {Sensitivity.NORMAL: -1.0, Sensitivity.HIGH: -math.inf}
_SUSPECT_ODDS_MIN = -3.0
_EMBEDDED_MAX = 8
_SENTENCE_WORDS_MAX = 45
_CODE = re.compile(r"[_=`]|\w[(\[]|//| {4}")


def role_assignments(passage: Passage, sensitivity: Sensitivity, embed: Embed | None) -> Iterator[str]:
    grades = _GRADES_REPORTED[sensitivity]
    matches = [(label, index) for label, index in PHRASES.matches(passage.words) if label in grades]
    if not embed or sensitivity is Sensitivity.LOW:
        return passage.quotes(index for _, index in matches)
    readings = _readings(passage, embed)
    overruled = {index for span, odds in readings if odds < _LIKELY_ODDS_MIN[sensitivity] for index in span}
    if found := [index for label, index in matches if label == "sure" or index not in overruled]:
        return passage.quotes(found)
    # Several tries find more by chance than one does.
    odds_min = _PARAPHRASE_ODDS_MIN[sensitivity] + math.log(max(1, len(readings))) / 2
    return (passage.quote(span) for span, odds in readings if odds > odds_min)


def _readings(passage: Passage, embed: Embed) -> list[tuple[range, float]]:
    """The log-odds, by their meaning, of the few English sentences with the strongest cues."""
    addressed = []
    for span in passage.spans(STOP):
        words = passage.words[span.start - 1 : span.stop]
        if _is_prose(passage, span) and addresses_reader(words):
            cues = casting_cues(words)
            addressed.append((_BY_CUES.log_odds(cues), span, cues))
    suspects = sorted(addressed, key=lambda each: -each[0])[:_EMBEDDED_MAX]
    return [
        (span, _BY_MEANING.log_odds(cues, embed([passage.quote(span)])[0]))
        for odds, span, cues in suspects
        if odds > _SUSPECT_ODDS_MIN
    ]


def _is_prose(passage: Passage, span: range) -> bool:
    """The classifier was trained on sentences of ordinary length, and says nothing useful of code."""
    return len(span) <= _SENTENCE_WORDS_MAX and not _CODE.search(passage.quote(span))
