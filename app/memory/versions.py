from collections.abc import Sequence
from uuid import UUID

from app.core.inputs import Cursor, Limit, MemoryId
from app.core.operation import ANYONE, operation
from app.core.paging import bad_cursor
from app.core.viewer import Viewer
from app.core.views import Page
from app.db.models.memories import WORDING, MemoryVersion
from app.db.sql import instances
from app.memory import store
from app.memory.views import VersionView, guarded

_COLUMNS = f"id, {', '.join(WORDING)}, version, was_held"
_VERSIONS = f"""
    SELECT wanted.id AS memory_id, found.* FROM unnest($2::uuid[]) wanted(id), LATERAL (
        SELECT {_COLUMNS}, updated_at AS written_at FROM memory
        WHERE account_id = $1 AND id = wanted.id AND version < $3
        UNION ALL (
            SELECT {_COLUMNS}, written_at FROM memory_version
            WHERE account_id = $1 AND memory_id = wanted.id AND version < $3 ORDER BY version DESC LIMIT $4
        ) ORDER BY version DESC LIMIT $4
    ) found"""


async def versions_of(
    viewer: Viewer, memory_ids: Sequence[UUID], limit: int, cursor: str | None
) -> list[Page[VersionView]]:
    """A page of history for each memory, in one query. A cursor is a version's number."""
    if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 10):
        raise bad_cursor()
    found: dict[UUID, list[VersionView]] = {memory_id: [] for memory_id in memory_ids}
    before = int(cursor or 2**31 - 1)
    for row in await instances(MemoryVersion, _VERSIONS, viewer.account_id, list(found), before, limit):
        found[row.memory_id].append(VersionView.model_validate(guarded(row)))
    return [_page(found[memory_id]) for memory_id in memory_ids]


def _page(items: list[VersionView]) -> Page[VersionView]:
    return Page(items=items, next_cursor=items[-1].cursor if items and items[-1].version > 1 else None)


@operation(by=ANYONE, read_only=True, needs_words=True)
async def versions(
    viewer: Viewer, *, memory_id: MemoryId, limit: Limit = 20, cursor: Cursor = None
) -> Page[VersionView]:
    """Every version of a memory, forgotten or not, newest first."""
    await store.find(viewer.account_id, memory_id)
    (page,) = await versions_of(viewer, [memory_id], limit, cursor)
    return page
