"""Reads the files under bench/cases: one case a line, `#` for a comment, `\\n` for a line break."""

from pathlib import Path

from app.protection.probe import Embed
from app.search.files import DEFAULT_MODEL, locate
from app.search.local import LocalEmbedder

CASES = Path(__file__).with_name("cases")


def texts(name: str) -> list[str]:
    lines = (CASES / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line.replace("\\n", "\n") for line in lines if not line.startswith("# ")]


def edits(name: str) -> list[tuple[str, str]]:
    """Lines of `old => new`, where a leading `+` stands for the old text."""
    pairs = (line.split(" => ") for line in texts(name))
    return [(old, old + new[1:] if new.startswith("+") else new) for old, new in pairs]


def default_embed() -> Embed:
    return LocalEmbedder(locate(DEFAULT_MODEL)).embed
