"""An account's records as they stood at one moment."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from tortoise.transactions import in_transaction

from app.accounts.locking import load_account
from app.db.kinds import Category, MemoryType
from app.db.models.accounts import Account
from app.db.models.memories import WORDING
from app.db.sql import rows

FETCH_ROWS = 250

_WORDING = ", ".join(f"found.{name}" for name in WORDING)
_TYPES, _CATEGORIES = (f"ARRAY{[str(each) for each in kind]}" for kind in (MemoryType, Category))

# In the order of a boot. Each memory is followed by its versions, and pending edits come last.
_RECORDS = f"""
    SELECT * FROM (
        SELECT 'memory' AS record, id, type, category, key, {_WORDING}, state, version, was_held, created_at,
            updated_at, removed_at, archive_note, kept_version, NULL::uuid AS memory_id,
            NULL::timestamptz AS written_at, NULL::timestamptz AS replaced_at, NULL::text[] AS concerns,
            NULL::timestamptz AS activates_at
        FROM memory found WHERE account_id = $1
        UNION ALL
        SELECT 'version', m.id, type, category, key, {_WORDING}, state, found.version, found.was_held,
            created_at, NULL, NULL, NULL, NULL, memory_id, written_at, replaced_at, NULL, NULL
        FROM memory_version found JOIN memory m ON m.id = memory_id WHERE found.account_id = $1
        UNION ALL
        SELECT 'pending_edit', id, NULL, category, key, {_WORDING}, NULL, NULL, NULL, created_at,
            NULL, NULL, NULL, NULL, NULL, NULL, NULL, concerns, activates_at
        FROM pending_edit found WHERE account_id = $1
    ) records
    ORDER BY array_position({_TYPES}, type::text), array_position({_CATEGORIES}, category::text),
        created_at, id, version DESC
    OFFSET $2"""


@dataclass(frozen=True)
class Snapshot:
    account: Account

    async def batches(self, skip: int = 0) -> AsyncGenerator[list[dict[str, Any]], None]:
        await rows(f"DECLARE records NO SCROLL CURSOR FOR {_RECORDS}", self.account.id, skip)
        while batch := await rows(f"FETCH {FETCH_ROWS} FROM records"):
            yield batch


@asynccontextmanager
async def snapshot(account_id: UUID) -> AsyncIterator[Snapshot]:
    """It takes no lock, so the agent goes on writing meanwhile."""
    async with in_transaction():
        await rows("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield Snapshot(await load_account(account_id))
