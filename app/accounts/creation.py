from dataclasses import dataclass
from uuid import UUID

from tortoise.transactions import in_transaction

from app.accounts.audit import record
from app.accounts.keys import issue_key
from app.core.clock import now
from app.core.errors import InvalidInput
from app.core.inputs import LABEL_CHARS_MAX
from app.db.kinds import EventKind, Role
from app.db.models.accounts import Account
from app.db.sql import rows

OPERATOR = "the operator"


@dataclass(frozen=True)
class NewAccount:
    tenant_id: UUID
    agent_key: str
    human_key: str

    def announcement(self) -> str:
        return (
            "Keep these keys: they are shown only this once.\n\n"
            f"  Account    {self.tenant_id}\n  Agent key  {self.agent_key}\n  Human key  {self.human_key}\n"
        )


async def open_account(name: str, *, self_made: bool) -> Account:
    """An account with no keys yet. A self-made one is the agent's own, and metered."""
    if not (name.strip() and name.isprintable() and len(name) <= LABEL_CHARS_MAX):
        raise InvalidInput(f"name: must be one line of 1 to {LABEL_CHARS_MAX} characters.")
    account = await Account.create(
        name=name,
        holder=Role.AGENT if self_made else Role.HUMAN,
        self_made=self_made,
        metered=self_made,
        created_at=now(),
    )
    await record(account.id, EventKind.ACCOUNT_CREATED)
    return account


async def create_account(name: str) -> NewAccount:
    """The operator's kind of account: held by the human, and free."""
    async with in_transaction():
        account = await open_account(name, self_made=False)
        # Made at the same instant, so that neither key is news to the other.
        agent = await issue_key(account.id, Role.AGENT, OPERATOR, account.created_at)
        human = await issue_key(account.id, Role.HUMAN, OPERATOR, account.created_at)
    return NewAccount(account.id, agent.key, human.key)


async def create_first_account() -> NewAccount | None:
    async with in_transaction():
        # Two servers may start on the same empty database.
        await rows("SELECT pg_advisory_xact_lock(hashtext('first account'))")
        return None if await Account.exists() else await create_account("My agent")
