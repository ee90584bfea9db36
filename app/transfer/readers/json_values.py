"""JSON and JSON Lines, a value at a time, each with its line.

The parsing is the standard library's. ijson would do the walking, but it turns half a surrogate pair into
`?` without a word, and knows no line numbers.
"""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from app.transfer.files import File, Place

VALUE_CHARS_MAX = 64 * 2**20
# A number or an escape this near the end of what has been read may go on in the next chunk.
_MARGIN_CHARS = 64

_SPACE = re.compile(r"[\s\ufeff]*")
_DECODER = json.JSONDecoder()


def values(file: File, lists: Collection[str] = ()) -> Iterator[tuple[Place, Any]]:
    """A list gives its items, and so does an object's list under one of the names in `lists`."""
    cursor = _Cursor(file)
    while first := cursor.peek():
        if first == "[":
            yield from cursor.items()
        elif first == "{" and lists:
            yield from cursor.unwrapped(lists)
        else:
            yield cursor.value()


class _Cursor:
    def __init__(self, file: File) -> None:
        self._file, self._chunks = file, file.chunks()
        self._text, self._at, self._line = "", 0, 1

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._move_to(space.end())
            if len(self._text) - self._at > _MARGIN_CHARS or not self._read_more():
                return self._text[self._at : self._at + 1]

    def value(self) -> tuple[Place, Any]:
        self.peek()
        place = self._file.at(self._line)
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                self._read_more_or_fail(error)
            except (RecursionError, ValueError):
                raise place.damaged("is nested too deeply, or holds too long a number") from None
            else:
                self._move_to(end)
                return place, value

    def items(self) -> Iterator[tuple[Place, Any]]:
        for _ in self._members("[", "]"):
            yield self.value()

    def unwrapped(self, lists: Collection[str]) -> Iterator[tuple[Place, Any]]:
        place, fields, wraps = self._file.at(self._line), {}, False
        for _ in self._members("{", "}"):
            name = str(self.value()[1])
            self._take(":")
            if name in lists and self.peek() == "[":
                wraps = True
                yield from self.items()
            else:
                fields[name] = self.value()[1]
        if not wraps:
            yield place, fields

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        if self.peek() != closing:
            yield
        while self.peek() != closing:
            self._take(",")
            yield
        self._take(closing)

    def _take(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            cause = f"expecting '{mark}'" if found else "the file is cut short"
            raise self._file.at(self._line).damaged(f"is not valid JSON ({cause})")
        self._at += 1

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position

    def _read_more_or_fail(self, error: json.JSONDecodeError) -> None:
        unfinished = error.msg.startswith("Unterminated") or len(self._text) - error.pos < _MARGIN_CHARS
        if not (unfinished and self._read_more()):
            self._move_to(error.pos)
            cause = error.msg.lower().removesuffix(" at").removesuffix(" starting")
            raise self._file.at(self._line).damaged(f"is not valid JSON ({cause})") from None

    def _read_more(self) -> bool:
        """Doubles what is held, so that parsing a long value again and again stays linear."""
        held = self._text[self._at :]
        if len(held) > VALUE_CHARS_MAX:
            raise self._file.at(self._line).damaged(
                f"holds one JSON value of over {VALUE_CHARS_MAX >> 20} MB"
            )
        added, added_chars = [], 0
        for chunk in self._chunks:
            added.append(chunk)
            if (added_chars := added_chars + len(chunk)) >= len(held):
                break
        if added:
            self._text, self._at = "".join([held, *added]), 0
        return bool(added)
