"""One import from start to end: stage, leave out what is known, quote, store."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from uuid import UUID

from tortoise.transactions import in_transaction

from app.accounts.audit import record
from app.accounts.locking import lock_account
from app.core.clock import now
from app.core.errors import PaymentRequired
from app.core.metering import charge, price_for
from app.core.prose import counted
from app.core.viewer import Viewer
from app.db.kinds import EventKind, State
from app.db.models.accounts import Account
from app.db.models.memories import BY_AGENT, Memory
from app.db.models.protection import PendingEdit
from app.memory.scenes import open_scene
from app.memory.signals import raise_signals, screen
from app.protection.scanner import Finding
from app.search.engine import engine
from app.transfer.entries import Reading
from app.transfer.formats import ImportFormat
from app.transfer.known import known_among
from app.transfer.marks import Marks
from app.transfer.placing import Placer
from app.transfer.report import ImportReport, Outcome
from app.transfer.staging import Staged, Staging
from payments import ledger
from payments.money import dollars

# A library of prompts would otherwise push every earlier signal out of the account.
SIGNALS_MAX = 100
# Then other requests get their turn. In a thread, scanning would keep each of them waiting for the GIL.
SCANS_PER_TURN = 16


class ImportJob:
    def __init__(self, viewer: Viewer, formats: list[ImportFormat], *, dry_run: bool) -> None:
        self._viewer, self._formats, self._dry_run = viewer, formats, dry_run
        self._marks, self._outcome, self._staging = Marks(viewer.account_id), Outcome(), Staging()
        self._restored = False

    def close(self) -> None:
        self._staging.close()

    @property
    def total(self) -> int:
        return self._staging.count

    async def stage(self, reading: Reading) -> int:
        """How many memories are to be paid for. Raises for a damaged file."""
        await asyncio.to_thread(self._staging.fill, reading, self._marks, self._outcome)
        # At revision 0 the account has never held a memory.
        if self._viewer.revision:
            await self._drop_known()
        return 0 if self._dry_run else self.total

    async def prepare(self, reading: Reading) -> None:
        """Raises for a damaged file or for too little credit. Nothing has changed by then."""
        price = price_for(self._viewer, await self.stage(reading))
        if price and price > await ledger.spendable(self._viewer.account_id, self._viewer.reservation):
            quote = f"{counted(self.total, 'new memory', 'new memories')} costs {dollars(price)}"
            raise PaymentRequired(price, f"Importing {quote}. Nothing was stored. Top up, then import again.")

    async def _drop_known(self) -> None:
        for capped in (True, False):
            for batch in self._staging.batches(capped=capped):
                known = await known_among(batch, self._marks)
                self._staging.drop(known)
                self._outcome.already_imported += len(known)

    async def store(self) -> AsyncIterator[int]:
        """Yields how many are done. What is done stays done, and a later run goes on from there."""
        done = await self._store_capped() if self.total else 0
        for batch in self._staging.batches(capped=False):
            yield done
            findings = await self._screen(batch)
            async with self._transaction() as account:
                await self._place(account, batch, findings)
            done += len(batch)
        yield done

    async def finish(self) -> ImportReport:
        async for _ in self.store():
            pass
        return self.report()

    def report(self) -> ImportReport:
        price = price_for(self._viewer, self._outcome.stored)
        return self._outcome.report(
            self._formats, dry_run=self._dry_run, restored=self._restored, price=price
        )

    async def _store_capped(self) -> int:
        """One transaction: a restore that is cut off must not leave half an identity in the account."""
        done = 0
        async with self._transaction() as account:
            restoring = await self._begin(account)
            for batch in self._staging.batches(capped=True):
                await self._place(account, batch, await self._screen(batch), restoring=restoring)
                done += len(batch)
        return done

    @asynccontextmanager
    async def _transaction(self) -> AsyncIterator[Account]:
        """A dry run is the real one, undone a batch at a time."""
        async with in_transaction() as transaction:
            yield await lock_account(self._viewer.account_id)
            if self._dry_run:
                await transaction.rollback()
        engine.wake(self._viewer.account_id)

    async def _begin(self, account: Account) -> bool:
        """Whether this is our own export meeting an empty account."""
        await record(self._viewer, EventKind.IMPORTED, detail=", ".join(self._formats))
        await Account.filter(id=account.id).update(last_write_at=now())
        if self._formats != [ImportFormat.REVELL] or len(self._staging.headers) != 1:
            return False
        (header,) = self._staging.headers
        if empty := not any([await table.exists(account_id=account.id) for table in (Memory, PendingEdit)]):
            await self._marks.claim([self._marks.of_restore(header)])
            if header.scene_opened_at:
                await open_scene(self._viewer, account, header.scene_opened_at)
        self._restored = bool(await self._marks.present([self._marks.of_restore(header)]))
        return empty

    async def _place(
        self,
        account: Account,
        batch: list[Staged],
        findings: dict[int, list[Finding]],
        *,
        restoring: bool = False,
    ) -> None:
        placer = Placer(self._viewer, account, self._staging, self._marks, self._outcome, restoring)
        await placer.place(batch if self._restored else list(map(_labelled, batch)))
        if any(entry.draft.supplied.get("roleplay") and not entry.record for _, _, entry in batch):
            await open_scene(self._viewer, account, now())
        for number in sorted(findings.keys() & placer.placed.keys()):
            await self._flag(findings[number], placer.placed[number])
        if not self._dry_run:
            await charge(self._viewer, "import", len(placer.placed))

    async def _screen(self, batch: Sequence[Staged]) -> dict[int, list[Finding]]:
        found = {}
        for count, (number, _, entry) in enumerate(batch):
            if count % SCANS_PER_TURN == 0:
                await asyncio.sleep(0)
            if entry.state is not State.FORGOTTEN:
                found[number] = await screen(self._viewer, entry.draft.content, outside=False)
        return {number: findings for number, findings in found.items() if findings}

    async def _flag(self, findings: list[Finding], memory_id: UUID | None) -> None:
        self._outcome.flagged += 1
        if not self._dry_run and len(self._outcome.signal_ids) < SIGNALS_MAX:
            memory = await Memory.get(id=memory_id) if memory_id else None
            raised = await raise_signals(self._viewer, findings, memory=memory)
            self._outcome.signal_ids += [signal.id for signal in raised]


def _labelled(staged: Staged) -> Staged:
    """What the agent of another account wrote is, in this one, an import."""
    entry = staged.entry
    if entry.draft.source != BY_AGENT:
        return staged
    draft = replace(entry.draft, source=ImportFormat.REVELL.value, source_file=entry.place.file)
    return staged._replace(entry=replace(entry, draft=draft))
