"""The edits that an installer makes. Each can tell whether it is in place, and can undo itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, MutableMapping, MutableSequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from app.cli.hosts.config_file import ConfigError, Document


@dataclass(frozen=True)
class Change(ABC):
    file: Path
    address: str

    @abstractmethod
    def with_ours(self, current: Any) -> Any:
        """The value at the address once Revell is installed."""

    @abstractmethod
    def without_ours(self, current: Any) -> Any:
        """The value once it is uninstalled; None for no value."""

    def is_in(self, document: Document) -> bool:
        current = self._read(document)
        return bool(self.with_ours(current) == current)

    def apply(self, document: Document) -> None:
        self._write(document, self.with_ours(self._read(document)))

    def undo(self, document: Document) -> None:
        self._write(document, self.without_ours(self._read(document)))

    def _read(self, document: Document) -> Any:
        value: Any = document
        for key in self.address.split("."):
            if not isinstance(value, MutableMapping | None):
                raise ConfigError(
                    f"{self.file} has something other than a table on the way to {self.address}."
                )
            value = (value or {}).get(key)
        return value

    def _write(self, document: Document, value: Any) -> None:
        if value != self._read(document):
            _put(document, self.address.split("."), value)


def _put(table: Document, keys: list[str], value: Any) -> None:
    """Make the tables on the way, and drop those that a removal leaves empty."""
    key, *deeper = keys
    if deeper and table.get(key) is not None:
        _put(table[key], deeper, value)
        if not table[key]:
            del table[key]
    elif value is None:
        del table[key]
    elif isinstance(items := table.get(key), MutableSequence) and isinstance(value, list):
        # In place, so that the items that stay keep their comments.
        for gone in [item for item in items if item not in value]:
            items.remove(gone)
        for index, item in enumerate(value):
            if index >= len(items) or items[index] != item:
                items.insert(index, item)
        while len(items) > len(value):
            items.pop()
    else:
        for inner in reversed(deeper):
            value = {inner: value}
        table[key] = value


@dataclass(frozen=True)
class Table(Change):
    """A table under Revell's own name. Options that the user adds to it outlast a new install."""

    settings: dict[str, Any]

    def with_ours(self, current: Any) -> Any:
        # An MCP server that was added by URL cannot have a command as well.
        if not isinstance(current, MutableMapping) or "url" in current:
            return self.settings
        return {**current, **self.settings}

    def without_ours(self, current: Any) -> Any:
        return None


@dataclass(frozen=True)
class Slot(Change):
    """A value that Revell takes only if nobody else has."""

    value: str

    def with_ours(self, current: Any) -> Any:
        return current or self.value

    def without_ours(self, current: Any) -> Any:
        return None if current == self.value else current


@dataclass(frozen=True)
class Item(Change):
    """Revell's item in a list that it shares."""

    item: Any
    # What is left of an item of the list without Revell's share in it, or None.
    strip: Callable[[Any], Any] = lambda item: None if item == "revell" else item
    # An absent or empty allow-list allows everything, so starting one would shut the others out.
    starts_the_list: bool = True

    def with_ours(self, current: Any) -> Any:
        if not current and not self.starts_the_list:
            return current
        others = self.without_ours(current) or []
        is_in_place = current and self.item in current and len(current) == len(others) + 1
        return current if is_in_place else [*others, self.item]

    def without_ours(self, current: Any) -> Any:
        if not isinstance(current, MutableSequence | None):
            raise ConfigError(f"{self.file} has something other than a list at {self.address}.")
        if not current:
            return current
        return [rest for item in current if (rest := self.strip(item)) is not None] or None
