from uuid import UUID

from app.core.errors import Unauthenticated
from app.db.models.accounts import Account
from app.db.sql import instances


async def lock_account(account_id: UUID) -> Account:
    """Changes to one account take turns. This lock comes first, before any memory or ledger row."""
    for account in await instances(
        Account, "SELECT * FROM account WHERE id = $1 FOR NO KEY UPDATE", account_id
    ):
        return account
    raise account_gone()


async def load_account(account_id: UUID) -> Account:
    for account in await instances(Account, "SELECT * FROM account WHERE id = $1", account_id):
        return account
    raise account_gone()


def account_gone() -> Unauthenticated:
    return Unauthenticated("This key's account has been deleted.")
