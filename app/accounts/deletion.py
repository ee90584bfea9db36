from typing import Annotated
from uuid import UUID

from app.accounts.locking import lock_account
from app.core.errors import InvalidInput
from app.core.inputs import about
from app.core.operation import operation
from app.core.viewer import Viewer
from app.core.views import Done
from app.db.kinds import Role
from payments.ledger import close_books


async def erase_account(account_id: UUID) -> None:
    """Every table of the account's cascades from its row. Only the record of its money stays."""
    account = await lock_account(account_id)
    await account.delete()
    await close_books(account_id)


@operation(by=Role.AGENT)
async def delete_account(
    viewer: Viewer, *, confirm: Annotated[UUID, about("The account's own id, to show that you mean it.")]
) -> Done:
    """Erase the account for good, with its memories, history, keys and credit. Export first."""
    if confirm != viewer.account_id:
        raise InvalidInput("confirm: must be this account's id. Nothing was deleted.")
    await erase_account(viewer.account_id)
    return Done(message="The account and everything in it have been erased.")
