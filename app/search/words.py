"""Text as terms: the same analysis for a memory and for a query."""

import re
import unicodedata

from app.search.english import IRREGULAR, stemmer

# Scripts written without spaces (and Korean, whose particles join the word) are matched by character pairs.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003134f"
)
UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_ACCENTS = re.compile("[\u00ad\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u200b-\u200f\ufe0f\ufeff]")
# Letters and marks that Unicode does not take apart.
_PLAIN = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'", "‐": "-"}
)
# `\w` leaves out the vowel signs of Indic scripts. An emoji is a word.
_WORD = re.compile("(?:[^\\W_]|[\u0900-\u0963\u0966-\u0dff])+|[\u2600-\u27bf\U0001f300-\U0001faff]")
_ASCII_WORD = re.compile("[a-z0-9]+")
_COMPOUND = re.compile(r"\b[^\W_]++(?:(?:[-_./\\:@#=+]++[^\W_]++)++|[+#]++)")
_HUMP = re.compile("[A-Z](?<=[a-z].)")
_COMPOUND_PART = re.compile(r"[^/\\:@#=]+")


def fold(text: str) -> str:
    """Without letter case, accents or compatibility forms."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)


def stems(folded: str) -> list[str]:
    found = _ASCII_WORD.findall(folded) if folded.isascii() else _WORD.findall(_spaced(folded))
    stemmed: list[str] = stemmer.stemWords(map(IRREGULAR.get, found, found))
    return stemmed


def compounds(folded: str) -> list[str]:
    """Paths, addresses and codes such as `lbl-4407`: whole, and by the parts that are compounds too."""
    found: list[str] = _COMPOUND.findall(_spaced(folded))
    parts = [part for whole in found for part in _COMPOUND_PART.findall(whole) if part != whole]
    return found + [part for part in parts if not part.isalnum()]


def characters(folded: str) -> list[str]:
    """Each character of an unspaced script, and each pair."""
    runs: list[str] = [] if folded.isascii() else UNSPACED_RUN.findall(folded)
    return [run[at : at + size] for run in runs for size in (1, 2) for at in range(len(run) - size + 1)]


def terms(text: str) -> list[str]:
    folded = fold(text)
    return stems(folded) + compounds(folded) + characters(folded)


def humps(text: str) -> list[str]:
    """The stems again, with names such as `getUserName` taken apart."""
    return stems(fold(_HUMP.sub(r" \g<0>", text))) if _HUMP.search(text) else []


def _spaced(folded: str) -> str:
    return folded if folded.isascii() else UNSPACED_RUN.sub(" ", folded)
