from typing import Annotated

from pydantic import Field

from app.core.inputs import LISTED, Deadline, Importance, Input, Label, Moment, Note, Tags
from app.db.kinds import Category, MemoryType


class RecallFilter(Input):
    """Narrows a search. A memory must meet every condition given."""

    types: Annotated[list[MemoryType], Field(max_length=32), LISTED] | None = None
    """Only these types."""
    tags: Tags | None = None
    """Only memories with at least one of these tags."""
    since: Moment | None = None
    """Only memories that occurred at or after this ISO 8601 time."""
    until: Deadline | None = None
    """Only memories that occurred at or before this time; a bare date includes its whole day."""
    min_importance: Importance | None = None
    """Only memories at least this important."""


class MemoryFilter(RecallFilter):
    """Narrows a list or a search. A memory must meet every condition given."""

    category: Category | None = None
    """Only core memories in this category."""
    key: Label | None = None
    """Only memories with exactly this key."""
    contains: Note | None = None
    """Only memories whose text holds this literal string, in any letter case."""

    @property
    def reveals_words(self) -> bool:
        return bool(self.tags or self.key or self.contains)
