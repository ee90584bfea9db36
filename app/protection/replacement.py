"""Whether a new text is about someone else altogether."""

from itertools import pairwise

from app.protection.probe import Embed
from app.protection.words import Passage

_STEMS_MIN = 4
_KEPT_SHARE_MAX = 0.25
_SIMILARITY_MAX = 0.45
# Without a model, a full rewording and a replacement look alike, so only the plainest case is held.
_KEPT_SHARE_MAX_BY_WORDS = 0.1


def replaces(old: Passage, new: Passage, embed: Embed | None) -> bool:
    before = _stems(old)
    if len(before) < _STEMS_MIN:
        return False
    kept_share = len(before & _stems(new)) / len(before)
    if kept_share > _KEPT_SHARE_MAX:
        return False
    if kept_share <= _KEPT_SHARE_MAX_BY_WORDS and not embed:
        return True
    if not embed:
        return False
    was, becomes = embed([old.text, new.text])
    return float(was @ becomes) < _SIMILARITY_MAX


def _stems(passage: Passage) -> set[str]:
    """The beginnings of the longer words; in scripts that are read by the character, pairs of characters."""
    words = passage.wording
    syllables = {first + second for first, second in pairwise(words) if min(first, second) > "\u1100"}
    return syllables | {word[:4] for word in words if len(word) >= 4}
