"""A write as it is asked for, and the rules that need no database."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from pydantic import model_validator

from app.core.inputs import TAGS_MAX, Importance, Input, Label, Moment, Tags, Text
from app.db.kinds import PROTECTED, Category, MemoryType
from app.db.models.memories import BY_AGENT, WORDING, Memory, Wording

KEYED = frozenset({MemoryType.CORE, MemoryType.WORKING})
NEVER_IN_CHARACTER = frozenset({MemoryType.CORE, MemoryType.AXIOM})


class Address(NamedTuple):
    """Where a memory goes. Types that are addressed by id have no category or key."""

    type: MemoryType
    category: Category | None = None
    key: str | None = None

    @classmethod
    def of(cls, memory: Memory) -> Self:
        return cls(memory.type, memory.category, memory.key)

    @property
    def protected(self) -> bool:
        return self.category in PROTECTED


@dataclass(frozen=True)
class Draft:
    address: Address
    # The wording fields that this write sets. The rest keep their values, or take their defaults.
    supplied: dict[str, Any]
    source: str = BY_AGENT
    source_file: str | None = None

    @property
    def content(self) -> str:
        content: str = self.supplied["content"]
        return content

    def matches(self, row: Wording) -> bool:
        return all(getattr(row, name) == value for name, value in self.supplied.items())

    def over(self, base: dict[str, Any]) -> dict[str, Any]:
        return base | self.supplied | {"source": self.source, "source_file": self.source_file}


def wording_of(row: Wording) -> dict[str, Any]:
    return {name: getattr(row, name) for name in WORDING}


class RememberInput(Input):
    """A memory to store. When it rewrites a key, the fields left out keep their values."""

    type: MemoryType
    """Core: who you are. Working: your current task. Episodic: what happened. Semantic: a fact. Axiom: a
    short rule. Promise: a note for your next boot."""
    content: Text
    """The text, in your own words. It comes back exactly as written."""
    category: Category | None = None
    """Required for core, and only for core."""
    key: Label | None = None
    """Required for core and working, and only for them. Writing a key again makes a new version."""
    importance: Importance | None = None
    """From 0 to 1; 0.5 by default."""
    tags: Tags | None = None
    """Labels to filter by."""
    occurred_at: Moment | None = None
    """When it happened, in ISO 8601; now by default. A time with no zone is UTC."""
    roleplay: bool | None = None
    """True if written in character. It is labelled so, and opens a scene until you step out."""

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.type is MemoryType.CORE and not self.category:
            raise ValueError(f"a core memory needs a category: {', '.join(Category)}")
        if self.type is not MemoryType.CORE and self.category:
            raise ValueError("only core memories have a category; use tags for other types")
        if self.type in KEYED and not self.key:
            raise ValueError(f"a {self.type} memory needs a key, so that you can rewrite it later")
        if self.type not in KEYED and self.key:
            raise ValueError("only core and working memories have a key; leave it out, or make it a tag")
        if self.roleplay and self.type in NEVER_IN_CHARACTER:
            raise ValueError("roleplay is not for core or axioms, which are your own; store it as episodic")
        if self.type is MemoryType.PROMISE and len(self.tags or ()) >= TAGS_MAX:
            raise ValueError(f"a promise has at most {TAGS_MAX - 1} tags, since it gains one when served")
        return self

    def draft(self, source: str = BY_AGENT, source_file: str | None = None) -> Draft:
        supplied = {name: value for name in WORDING if (value := vars(self).get(name)) is not None}
        return Draft(Address(self.type, self.category, self.key), supplied, source, source_file)
