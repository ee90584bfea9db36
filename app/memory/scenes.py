from datetime import datetime

from app.accounts.audit import record
from app.core.viewer import Viewer
from app.db.kinds import EventKind
from app.db.models.accounts import Account


async def open_scene(viewer: Viewer, account: Account, at: datetime) -> None:
    if account.scene_opened_at is None:
        account.scene_opened_at = at
        await account.save(update_fields=["scene_opened_at"])
        await record(viewer, EventKind.SCENE_OPENED)


async def close_scene(account: Account) -> None:
    account.scene_opened_at = None
    await account.save(update_fields=["scene_opened_at"])
