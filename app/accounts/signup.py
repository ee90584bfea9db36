"""Accounts that agents make for themselves."""

from datetime import timedelta
from ipaddress import IPv6Address, IPv6Network
from uuid import UUID

from tortoise.transactions import in_transaction

from app.accounts.creation import open_account
from app.accounts.deletion import erase_account
from app.accounts.keys import issue_key
from app.accounts.rates import count_hit
from app.core.clock import now
from app.core.metering import open_till
from app.core.views import View
from app.db.kinds import Role
from app.db.sql import rows
from payments.till import NO_WALLET

SIGN_UPS_AN_HOUR = 20
UNUSED_LIFE = timedelta(weeks=1)
SWEEP_ROWS_MAX = 200
NAME = "Self-made agent"

_UNUSED = """
    SELECT id FROM account a WHERE self_made AND created_at < $1
        AND NOT EXISTS (SELECT FROM payment WHERE account_id = a.id)
        AND NOT EXISTS (SELECT FROM memory WHERE account_id = a.id)
        AND NOT EXISTS (SELECT FROM pending_edit WHERE account_id = a.id)"""


class SignUp(View):
    """A new account with no credit, which the agent holds."""

    tenant_id: UUID
    """The account's id."""
    agent_key: str
    """Send this as `Authorization: Bearer <key>`. It is shown only this once."""
    warning: str
    """That a lost key cannot be recovered until a wallet is linked."""


def network_of(host: str) -> str:
    """Whom a keyless call is counted against. One IPv6 customer has a whole /64."""
    try:
        address = IPv6Address(host)
    except ValueError:
        return host[:100]
    return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))


async def count_sign_up(source: str) -> None:
    await count_hit(
        f"sign-up {network_of(source)}",
        SIGN_UPS_AN_HOUR,
        timedelta(hours=1),
        "sign-ups an hour from one address",
    )


async def sign_up(source: str) -> SignUp:
    """Make an account with no credit. Needs no key. One left unused is removed after a week."""
    open_till()
    await count_sign_up(source)
    async with in_transaction():
        account = await open_account(NAME, self_made=True)
        key = await issue_key(account.id, Role.AGENT, "sign-up", account.created_at)
    return SignUp(tenant_id=account.id, agent_key=key.key, warning=NO_WALLET)


async def remove_unused_accounts() -> None:
    before = now() - UNUSED_LIFE
    for row in await rows(f"{_UNUSED} LIMIT {SWEEP_ROWS_MAX}", before):
        async with in_transaction():
            # Asked again under the lock, since a payment may have been claimed in between.
            locked = await rows("SELECT FROM account WHERE id = $1 FOR UPDATE SKIP LOCKED", row["id"])
            if locked and await rows(f"{_UNUSED} AND id = $2", before, row["id"]):
                await erase_account(row["id"])
