"""Where an account's money came from and went. It names operations, and never what they held."""

import re
from datetime import datetime
from typing import Self
from uuid import UUID

from app.core.inputs import Cursor, Limit
from app.core.operation import ANYONE, operation
from app.core.paging import bad_cursor
from app.core.viewer import Viewer
from app.core.views import Page, View
from payments.models import Entry, Payment


class LedgerEntryView(View):
    """One change to the balance."""

    id: str
    """The entry's id."""
    amount: str
    """In atomic units: positive for a payment, negative for a charge."""
    balance: str
    """The balance after it."""
    reason: str
    """`payment`, or the operation that was charged for."""
    transaction: str | None
    """For a payment, the hash of its transaction."""
    occurred_at: datetime
    """When it was entered."""

    @property
    def cursor(self) -> str:
        return self.id

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls(
            id=str(entry.id),
            amount=str(entry.amount),
            balance=str(entry.balance),
            reason=entry.reason,
            transaction=entry.payment.transaction if entry.payment else None,
            occurred_at=entry.created_at,
        )


class PaymentView(View):
    """A payment that was sent for this account."""

    id: UUID
    """The payment's id."""
    status: str
    """`pending`, `credited`, `void` (its nonce went on something else) or `expired` (it moved no money)."""
    amount: str
    """In atomic units."""
    payer: str
    """The wallet that signed it."""
    network: str
    """The chain, as a CAIP-2 id."""
    transaction: str | None
    """The hash of its transaction, once there is one."""
    created_at: datetime
    """When it arrived."""


@operation(by=ANYONE, read_only=True)
async def statement(viewer: Viewer, *, limit: Limit = 20, cursor: Cursor = None) -> Page[LedgerEntryView]:
    """Payments and charges, newest first."""
    entries = Entry.filter(account_id=viewer.account_id)
    if cursor:
        if not re.fullmatch("[0-9]{1,18}", cursor):
            raise bad_cursor()
        entries = entries.filter(id__lt=int(cursor))
    found = await entries.select_related("payment").order_by("-id").limit(limit + 1)
    items = [LedgerEntryView.of(entry) for entry in found[:limit]]
    return Page(items=items, next_cursor=items[-1].cursor if len(found) > limit else None)


@operation(by=ANYONE, read_only=True)
async def recent_payments(viewer: Viewer, *, limit: Limit = 20) -> list[PaymentView]:
    """The latest payments, with any that are pending or failed."""
    found = await Payment.filter(account_id=viewer.account_id).order_by("-created_at").limit(limit)
    return [PaymentView(**vars(payment) | {"amount": str(payment.amount)}) for payment in found]
