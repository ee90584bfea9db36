"""The character cage: attempts to assign the agent a role. It leans towards asking."""

from collections.abc import Iterator

from app.db.kinds import Sensitivity
from app.protection.phrasebook import Phrasebook
from app.protection.probe import Embed
from app.protection.words import Passage

_PHRASES = Phrasebook("cage")
_REPORTED = {
    Sensitivity.LOW: {"sure"},
    Sensitivity.NORMAL: {"sure", "likely"},
    Sensitivity.HIGH: {"sure", "likely", "possible"},
}


def role_assignments(passage: Passage, sensitivity: Sensitivity, embed: Embed | None) -> Iterator[str]:
    matches = _PHRASES.matches(passage.words)
    return passage.quotes(index for label, index in matches if label in _REPORTED[sensitivity])
