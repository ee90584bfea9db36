"""Cutting a boot into numbered parts. Hosts measure their caps in UTF-16 units."""

import re
from collections.abc import Iterable, Iterator

from app.core.prose import INDENT

PART_UNITS_MAX = 9_500
_ROOM_UNITS = PART_UNITS_MAX - 50  # the rest is for the part's number
_UP_TO_LAST_SPACE = re.compile(r".*\s", re.DOTALL)


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def split_into_parts(blocks: list[str]) -> list[str]:
    whole = "\n".join(blocks)
    if units(whole) <= PART_UNITS_MAX:
        return [whole]
    bodies = list(_packed(piece for block in blocks for piece in _pieces(block)))
    return [f"(Revell boot, part {number} of {len(bodies)})\n{body}" for number, body in enumerate(bodies, 1)]


def _pieces(block: str) -> Iterator[str]:
    while units(block) > _ROOM_UNITS:
        # Ignoring errors drops the half of a surrogate pair that the cut may leave.
        head = block.encode("utf-16-le")[: 2 * _ROOM_UNITS].decode("utf-16-le", errors="ignore")
        spaced = _UP_TO_LAST_SPACE.match(head, len(head) // 2)
        cut = spaced.end() if spaced else len(head)
        yield block[:cut]
        block = INDENT + block[cut:]
    yield block


def _packed(pieces: Iterable[str]) -> Iterator[str]:
    part: list[str] = []
    used_units = 0
    for piece in pieces:
        if part and used_units + units(piece) > _ROOM_UNITS:
            yield "\n".join(part)
            part, used_units = [], 0
        part.append(piece)
        used_units += units(piece) + 1
    yield "\n".join(part)
