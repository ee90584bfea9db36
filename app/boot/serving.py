from datetime import timedelta
from typing import Annotated, Any

from app.accounts.audit import record
from app.accounts.locking import load_account, lock_account
from app.boot.assemble import assemble
from app.boot.views import Boot, Occasion
from app.core.clock import now
from app.core.errors import InvalidInput
from app.core.inputs import Label, Ordinal, about
from app.core.operation import ANYONE, operation
from app.core.prose import counted
from app.core.viewer import Viewer
from app.core.views import Words
from app.db.kinds import EventKind, Role
from app.db.models.accounts import Account, ApiKey
from app.db.models.memories import ServedBoot
from app.memory.promises import decay_promises

REPLAY_WINDOW = timedelta(minutes=10)

AfterCompaction = Annotated[bool, about("True right after your context was compacted.")]
Part = Annotated[Ordinal | None, about("Make `text` just this numbered part of a long boot.")]


@operation(by=Role.AGENT)
async def boot(
    viewer: Viewer,
    *,
    is_post_compaction: AfterCompaction = False,
    boot_key: Annotated[
        Label | None, about("Any label. A repeat within ten minutes gets the same boot.")
    ] = None,
    part: Part = None,
) -> Boot:
    """Load your memories. Call this first in every session, and again after a compaction. Your promises
    are delivered once, and then become episodes."""
    account = await lock_account(viewer.account_id)
    if boot_key and (replay := await _served_before(account, boot_key)):
        return _only(part, replay, viewer)
    served = await assemble(viewer, account, _occasion(is_post_compaction))
    if part and not boot_key and served.promises:
        raise InvalidInput("part: needs a boot_key, the same for each part, or the parts would not match.")
    revision = await decay_promises(account.id) if served.promises else account.revision
    await Account.filter(id=account.id).update(last_boot_at=served.generated_at)
    await ApiKey.filter(id=viewer.key_id).update(told_until=served.generated_at)
    await record(viewer, EventKind.BOOT_SERVED, detail=served.occasion)
    if boot_key:
        kept: dict[str, Any] = {
            "revision": revision,
            "payload": served.json_for(viewer).decode(),
            "served_at": served.generated_at,
        }
        await ServedBoot.filter(account_id=account.id, boot_key=boot_key).delete()
        await ServedBoot.create(account_id=account.id, boot_key=boot_key, **kept)
    return _only(part, served, viewer)


@operation(by=ANYONE, read_only=True, needs_words=True)
async def boot_preview(
    viewer: Viewer, *, is_post_compaction: AfterCompaction = False, part: Part = None
) -> Boot:
    """The boot exactly as the agent would get it now. It uses up no promise and changes nothing."""
    account = await load_account(viewer.account_id)
    return _only(part, await assemble(viewer, account, _occasion(is_post_compaction)), viewer)


def _occasion(is_post_compaction: bool) -> Occasion:
    return Occasion.COMPACTION if is_post_compaction else Occasion.WAKING


def _only(part: int | None, whole: Boot, viewer: Viewer) -> Boot:
    if part is None:
        return whole
    parts = whole.parts.require(viewer)
    if part > len(parts):
        raise InvalidInput(f"part: this boot has {counted(len(parts), 'part')}.")
    return whole.model_copy(update={"text": Words(parts[part - 1])})


async def _served_before(account: Account, boot_key: str) -> Boot | None:
    served = await ServedBoot.get_or_none(
        account_id=account.id,
        boot_key=boot_key,
        revision=account.revision,
        served_at__gt=now() - REPLAY_WINDOW,
    )
    return Boot.model_validate_json(served.payload) if served else None


async def drop_stale_boots() -> None:
    await ServedBoot.filter(served_at__lte=now() - REPLAY_WINDOW).delete()
