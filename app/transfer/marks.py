"""What an account has imported before, kept as digests that hold no text."""

from collections.abc import Collection
from dataclasses import dataclass
from hashlib import blake2b
from uuid import UUID

import orjson

from app.db.kinds import State
from app.db.models.transfer import ImportMark
from app.db.sql import rows
from app.memory.drafts import Address
from app.transfer.entries import Entry
from app.transfer.records import Header, MemoryRecord

_CLAIM = """
    INSERT INTO import_mark (account_id, id) SELECT $1, unnest($2::uuid[])
    ON CONFLICT DO NOTHING RETURNING id"""


@dataclass(frozen=True)
class Marks:
    account_id: UUID

    def of_entry(self, entry: Entry) -> UUID:
        """Neither the folder nor the other tags count, so a moved or retagged note is still the same."""
        record, address = entry.record, entry.address
        if address.key and (
            record is None or (isinstance(record, MemoryRecord) and record.state is not State.FORGOTTEN)
        ):
            return self.of_text(address, entry.draft.content)
        if record:
            return self._digest("record", record.id)
        occurred_at = entry.draft.supplied.get("occurred_at")
        return self._digest("keyless", address.type, entry.draft.content, occurred_at, entry.subject)

    def of_text(self, address: Address, content: str) -> UUID:
        return self._digest("text", *address, content)

    def of_address(self, address: Address) -> UUID:
        return self._digest("address", *address)

    def of_restore(self, header: Header) -> UUID:
        return self._digest("restore", header.account_id, header.exported_at)

    def _digest(self, *parts: object) -> UUID:
        return UUID(bytes=blake2b(orjson.dumps(parts), digest_size=16, key=self.account_id.bytes).digest())

    async def present(self, marks: Collection[UUID]) -> set[UUID]:
        query = "SELECT id FROM import_mark WHERE id = ANY($1)"
        return {row["id"] for row in await rows(query, list(marks))} if marks else set()

    async def claim(self, marks: Collection[UUID]) -> set[UUID]:
        """Set these marks, and give those that were not set already."""
        return {row["id"] for row in await rows(_CLAIM, self.account_id, list(marks))} if marks else set()

    async def release(self, mark: UUID) -> None:
        await ImportMark.filter(account_id=self.account_id, id=mark).delete()
