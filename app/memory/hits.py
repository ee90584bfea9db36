"""Loading the memories that a search found. An account's recalls keep returning the same ones."""

from collections.abc import Sequence
from uuid import UUID

from cachetools import LRUCache

from app.core.viewer import Viewer
from app.db.kinds import State
from app.db.models.memories import Memory
from app.db.sql import instances
from app.memory.views import MemoryView

KEPT_BYTES_MAX = 4 << 20
VIEW_BYTES = 2_500

# Keyed by the account's revision too, so any change, on any worker, puts the old entries out of reach.
_kept: LRUCache[tuple[int, int, int], MemoryView] = LRUCache(
    KEPT_BYTES_MAX, getsizeof=lambda view: VIEW_BYTES + 2 * view.size
)


async def live_memories(viewer: Viewer, ids: Sequence[UUID]) -> dict[UUID, MemoryView]:
    scope = (viewer.account_id.int, viewer.revision)
    found = {each: view for each in ids if (view := _kept.get((*scope, each.int)))}
    if missing := [each for each in ids if each not in found]:
        for memory in await instances(Memory, "SELECT * FROM memory WHERE id = ANY($1)", missing):
            # Checked here and not in SQL, where the planner might prefer an index over the whole account.
            if memory.account_id == viewer.account_id and memory.state is State.LIVE:
                found[memory.id] = _kept[*scope, memory.id.int] = MemoryView.of(memory)
    return found
