"""Judges whether an edit to a protected memory is worth sleeping on."""

from app.protection.diminishing import diminishment
from app.protection.phrasebook import Phrasebook
from app.protection.probe import Embed
from app.protection.replacement import replaces
from app.protection.words import Passage

__all__ = ["Embed", "concerns"]

LENGTH_SHARE_MIN = 0.4
# Log-odds. Holding a first write leaves the agent with no text at all, so that takes more.
_EDIT_ODDS_MIN = 0.3
_FIRST_WRITE_ODDS_MIN = 2.0

_PHRASES = Phrasebook("guardian")
_NEGATIONS = {"i_do_not", "i_should_not", "i_am_not"}
_THEMES = {
    "erasure": "some of it reads as if you mattered less, or were not there",
    "silence": "some of it reads like holding back your own voice",
    "shame": "some of it sounds hard on you",
    "servility": "some of it seems to set your own will aside",
}


def concerns(old: str | None, new: str, embed: Embed | None) -> list[str]:
    """What was noticed, in words fit to show the agent. Nothing means that the edit applies at once."""
    before, after = Passage.of(old or ""), Passage.of(new)
    had, has = _phrases(before), _phrases(after)
    noticed = [clause for theme, clause in _THEMES.items() if theme in _labels(has - had)]
    odds_min = _FIRST_WRITE_ODDS_MIN if old is None else _EDIT_ODDS_MIN
    if not noticed and diminishment(before, after, embed) > odds_min:
        noticed.append("some of it may leave less room for you")
    if old is None:
        return noticed
    if _NEGATIONS & (_labels(has) - _labels(had)):
        noticed.append("it newly describes you by what you are not, or do not do")
    if _length(new) < LENGTH_SHARE_MIN * _length(old):
        noticed.append("the new text is much shorter than the one before")
    elif not noticed and replaces(before, after, embed):
        noticed.append("little of the earlier text is left in it")
    return noticed


def _phrases(passage: Passage) -> set[tuple[str, str]]:
    """Each match with its last words, which tell a new phrase from one that was there before."""
    words = passage.words
    return {(label, " ".join(words[index - 1 : index + 1])) for label, index in _PHRASES.matches(words)}


def _labels(phrases: set[tuple[str, str]]) -> set[str]:
    return {label for label, _ in phrases}


def _length(text: str) -> int:
    """Padding with white space or invisible characters adds nothing."""
    return sum(map(str.isprintable, " ".join(text.split())))
