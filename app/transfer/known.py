"""Which entries the account has already, or once had.

Marks answer for what it imported. What it wrote itself, or got in another account's export, is looked up.
"""

from collections.abc import Hashable, Sequence
from datetime import datetime
from uuid import UUID

from app.db.kinds import EventKind, MemoryType, State
from app.db.sql import rows
from app.transfer.entries import Entry
from app.transfer.marks import Marks
from app.transfer.records import MemoryRecord
from app.transfer.staging import Staged

_OWN_IDS = f"""
    SELECT subject_id AS id FROM audit_event WHERE account_id = $1 AND subject_id = ANY($2)
    AND kind IN ('{EventKind.MEMORY_PURGED}', '{EventKind.EDIT_HELD}')"""
_SAME_TEXT = """
    SELECT type, content, tags, occurred_at, created_at FROM memory
    WHERE account_id = $1 AND key IS NULL
        AND hashtext(content) = ANY(ARRAY(SELECT hashtext(unnest($2::text[]))))"""
_SAME_KEY = """
    SELECT category, key, state, created_at, content FROM (
        SELECT id, category, key, state, created_at, content AS newest FROM memory
        WHERE account_id = $1 AND type IN ('core', 'working') AND key = ANY($2)
    ) keyed, LATERAL (
        SELECT newest UNION SELECT content FROM memory_version WHERE memory_id = keyed.id
    ) texts(content) WHERE content = ANY($3)"""


async def known_among(batch: Sequence[Staged], marks: Marks) -> list[Staged]:
    marked = await marks.present([staged.mark for staged in batch])
    traits = await _traits_held(
        marks.account_id, [staged.entry for staged in batch if staged.mark not in marked]
    )
    return [
        staged for staged in batch if staged.mark in marked or not traits.isdisjoint(_traits(staged.entry))
    ]


def _traits(entry: Entry) -> list[Hashable]:
    """Any one of these makes a stored memory the same as the entry."""
    (kind, category, key), record, content = entry.address, entry.record, entry.draft.content
    occurred_at = entry.draft.supplied.get("occurred_at")
    if record is None:
        keyless = ("keyless", kind, content, occurred_at, entry.subject)
        return [("keyed", category, key, content) if key else keyless]
    # Its type is left out, since a promise becomes an episode.
    traits: list[Hashable] = [
        record.id,
        ("made", category, key, content, record.created_at, None if key else occurred_at),
    ]
    if isinstance(record, MemoryRecord) and record.state is not State.FORGOTTEN:
        traits.append(("held", category, key, content))
        # An event can happen twice, but a rule would only stand twice in every boot.
        if kind is MemoryType.AXIOM:
            traits.append(("keyless", kind, content, None, None))
    return traits


async def _traits_held(account_id: UUID, entries: Sequence[Entry]) -> set[Hashable]:
    traits: set[Hashable] = set()
    if ids := [entry.record.id for entry in entries if entry.record]:
        traits.update(row["id"] for row in await rows(_OWN_IDS, account_id, ids))
    if texts := [entry.draft.content for entry in entries if not entry.address.key]:
        for row in await rows(_SAME_TEXT, account_id, texts):
            traits.update(_keyless_traits(**row))
    if keyed := [entry for entry in entries if entry.address.key]:
        keys, texts = [entry.address.key for entry in keyed], [entry.draft.content for entry in keyed]
        for row in await rows(_SAME_KEY, account_id, keys, texts):
            traits.update(_keyed_traits(**row))
    return traits


def _keyless_traits(
    type: str, content: str, tags: list[str], occurred_at: datetime, created_at: datetime
) -> list[Hashable]:
    subjects = [None, *map(str.lower, tags)]
    return [
        *(("keyless", type, content, when, subject) for when in (None, occurred_at) for subject in subjects),
        ("made", None, None, content, created_at, occurred_at),
    ]


def _keyed_traits(
    category: str | None, key: str, state: str, created_at: datetime, content: str
) -> list[Hashable]:
    traits: list[Hashable] = [
        ("keyed", category, key, content),
        ("made", category, key, content, created_at, None),
    ]
    return traits if state == State.FORGOTTEN else [*traits, ("held", category, key, content)]
