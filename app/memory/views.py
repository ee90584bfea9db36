from datetime import datetime
from typing import Any, Self
from uuid import UUID

from app.core.paging import Dated
from app.core.views import View, Words
from app.db.kinds import PROTECTED, Category, MemoryType, State
from app.db.models.memories import Memory, Wording
from app.db.models.protection import PendingEdit


class WordingView(View):
    content: Words[str]
    """The text, exactly as it was written."""
    importance: float
    """From 0 to 1."""
    tags: Words[list[str]]
    """Its tags."""
    occurred_at: datetime
    """When the thing it records happened."""
    roleplay: bool
    """Whether it was written in character."""
    source: Words[str]
    """`agent`, or the format that it was imported from."""
    source_file: Words[str | None]
    """The file that it was imported from."""


def guarded(row: Wording) -> dict[str, Any]:
    """A row's fields, with what the agent wrote wrapped."""
    return vars(row) | {
        "content": Words(row.content),
        "tags": Words(row.tags),
        "source": Words(row.source),
        "source_file": Words(row.source_file),
    }


def why_not_archivable(memory: Memory) -> str | None:
    if memory.type is not MemoryType.CORE:
        return "Only core memories can be archived."
    if memory.category in PROTECTED:
        return "Soul and identity are the agent's own, and cannot be archived."
    if memory.kept_version == memory.version:
        return "The agent has reviewed this version and chosen to keep it."
    return None


class MemoryView(WordingView, Dated):
    """One memory, in its current version."""

    id: UUID
    """Its id, which stays the same through every version."""
    type: MemoryType
    """Which of the six types it is."""
    category: Category | None
    """The category of a core memory."""
    key: Words[str | None]
    """The key of a core or working memory."""
    state: State
    """Whether it is live, forgotten or archived."""
    version: int
    """The number of its current version, from 1."""
    size: int
    """The length of its text, in characters."""
    created_at: datetime
    """When it was first stored."""
    updated_at: datetime
    """When its current version took effect."""
    removed_at: datetime | None
    """When it was forgotten or archived."""
    archive_note: Words[str | None]
    """Why the human archived it."""
    not_archivable_because: str | None
    """Why a human cannot archive it. Null where they can."""

    @classmethod
    def of(cls, memory: Memory) -> Self:
        own = {
            "key": Words(memory.key),
            "archive_note": Words(memory.archive_note),
            "size": len(memory.content),
            "not_archivable_because": why_not_archivable(memory),
        }
        return cls.model_validate(guarded(memory) | own)


class VersionView(WordingView):
    """One version of a memory."""

    version: int
    """Its number, from 1."""
    written_at: datetime
    """When it took effect."""
    was_held: bool
    """Whether the Guardian held it first."""

    @property
    def cursor(self) -> str:
        return str(self.version)


class PendingEditView(WordingView):
    """An edit to soul or identity that is saved, and cooling before it takes effect."""

    id: UUID
    """The id to cancel it by."""
    category: Category
    """The category of the memory that it changes."""
    key: Words[str]
    """The key of the memory that it changes."""
    current_content: Words[str | None]
    """The text that stays live meanwhile. Null for a first write."""
    concerns: Words[list[str]]
    """What the Guardian noticed."""
    created_at: datetime
    """When it was saved."""
    activates_at: datetime
    """When it takes effect, unless the agent cancels it."""

    @classmethod
    def of(cls, edit: PendingEdit, current: Memory | None) -> Self:
        own = {
            "key": Words(edit.key),
            "concerns": Words(edit.concerns),
            "current_content": Words(current and current.content),
        }
        return cls.model_validate(guarded(edit) | own)
