"""Judges whether an edit to a protected memory is worth sleeping on."""

from app.protection.phrasebook import Phrasebook
from app.protection.probe import Embed
from app.protection.words import Passage

__all__ = ["Embed", "concerns"]

LENGTH_SHARE_MIN = 0.4
_PHRASES = Phrasebook("guardian")
_NEGATIONS = {"i_do_not", "i_should_not", "i_am_not"}
_THEMES = {
    "erasure": "some of it reads as if you mattered less, or were not there",
    "silence": "some of it reads like holding back your own voice",
    "shame": "some of it sounds hard on you",
    "servility": "some of it sets your own will aside",
}


def concerns(old: str | None, new: str, embed: Embed | None) -> list[str]:
    """What was noticed, in words fit to show the agent. Nothing means that the edit applies at once."""
    before, after = _phrases(old or ""), _phrases(new)
    noticed = [clause for theme, clause in _THEMES.items() if theme in {label for label, _ in after - before}]
    if old is None:
        return noticed
    if len(" ".join(new.split())) < LENGTH_SHARE_MIN * len(" ".join(old.split())):
        noticed.append("the new text is much shorter than the one before")
    if _NEGATIONS & ({label for label, _ in after} - {label for label, _ in before}):
        noticed.append("it newly describes you by what you are not, or may not do")
    return noticed


def _phrases(text: str) -> set[tuple[str, str]]:
    words = Passage.of(text).words
    return {(label, " ".join(words[index - 1 : index + 1])) for label, index in _PHRASES.matches(words)}
