"""Credit: buying it, and what an agent is told about it."""

import re
from typing import Annotated
from uuid import UUID

from pydantic import Field

from app.accounts.choices import make_agent_holder
from app.core.errors import InvalidInput
from app.core.inputs import about
from app.core.metering import open_till
from app.core.operation import ANYONE, operation
from app.core.prose import counted
from app.core.viewer import Viewer
from app.core.views import View
from app.db.models.accounts import Account
from payments.models import Payment, Wallet
from payments.money import PAYMENT_MAX, dollars
from payments.settings import payment_settings
from payments.till import NO_WALLET

LOW_CREDIT_CALLS = 10

Amount = Annotated[str, Field(coerce_numbers_to_str=True)]


class TopUp(View):
    """The receipt for a top-up."""

    amount: str
    """What was paid, in atomic units."""
    balance: str
    """The account's credit now, in atomic units."""
    transaction: str
    """The hash of the transaction that paid."""
    message: str
    """What happened, with a warning if no wallet is linked."""


class PayingAccounts:
    """What a payment means for an account."""

    async def lock(self, account_id: UUID) -> bool:
        return bool(await Account.filter(id=account_id).select_for_update(no_key=True))

    async def credited(self, payment: Payment) -> None:
        if payment.by_agent:
            await make_agent_holder(payment.account_id)


def _amount_asked(amount: str | None) -> int:
    terms = open_till().cashier.settings
    text = str(terms.top_up if amount is None else amount)
    if not (re.fullmatch("[0-9]{1,18}", text) and terms.top_up_min <= int(text) <= PAYMENT_MAX):
        raise InvalidInput(
            f"amount: must be a whole number of atomic units, from {terms.top_up_min} "
            f"({dollars(terms.top_up_min)}) to {PAYMENT_MAX} ({dollars(PAYMENT_MAX)})."
        )
    return int(text)


@operation(by=ANYONE, own_transactions=True, buys=_amount_asked)
async def top_up(
    viewer: Viewer, *, amount: Annotated[Amount | None, about("In atomic units: 100000 is $0.10.")] = None
) -> TopUp:
    """Buy credit over x402. The reply is a payment challenge until the call carries a payment."""
    till = open_till()
    assert till.payment
    said = f"Paid {dollars(till.payment.amount)}. The account has {dollars(viewer.balance)} of credit."
    return TopUp(
        amount=str(till.payment.amount),
        balance=str(viewer.balance),
        transaction=str(till.payment.transaction),
        message=" ".join(filter(None, [said, await till.warning()])),
    )


def low_on_credit(viewer: Viewer) -> bool:
    terms = payment_settings()
    return terms.enabled and viewer.metered and viewer.balance < LOW_CREDIT_CALLS * terms.price


async def billing_notices(viewer: Viewer, account: Account) -> list[str]:
    terms, notices = payment_settings(), []
    if not (terms.enabled and account.metered):
        return []
    if low_on_credit(viewer):
        calls = viewer.balance // terms.price
        notices.append(
            f"Your credit is low: {dollars(viewer.balance)}, enough for "
            f"{counted(calls, 'write or recall', 'writes or recalls')}. Top up with revell_top_up or "
            "`revell pay`. Boots, exact recall and export stay free, and nothing is ever deleted."
        )
    if account.self_made and not await Wallet.exists(account_id=account.id):
        notices.append(NO_WALLET)
    return notices
