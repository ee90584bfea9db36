from typing import Annotated

from app.accounts.locking import lock_account
from app.core.clock import now
from app.core.inputs import Text, about
from app.core.operation import Price, operation
from app.core.viewer import Viewer
from app.db.kinds import MemoryType, Role
from app.memory.caps import check_size
from app.memory.drafts import Address, Draft, RememberInput
from app.memory.replies import RememberResult, reply_to
from app.memory.scenes import open_scene
from app.memory.signals import raise_signals, screen
from app.memory.writing import write


async def screen_and_write(viewer: Viewer, draft: Draft) -> RememberResult:
    check_size(draft.address.type, draft.content)
    findings = await screen(viewer, draft.content, outside=False)
    account = await lock_account(viewer.account_id)
    written = await write(viewer, account, draft)
    if draft.supplied.get("roleplay"):
        await open_scene(viewer, account, now())
    if written.repeated:
        return reply_to(written)
    return reply_to(written, await raise_signals(viewer, findings, memory=written.memory))


@operation(by=Role.AGENT, price=Price.WRITE)
async def remember(viewer: Viewer, *, input: RememberInput) -> RememberResult:
    """Store a memory in your own words. It is durable, and can be recalled, when the call returns. A retry
    never duplicates it."""
    return await screen_and_write(viewer, input.draft())


@operation(by=Role.AGENT, price=Price.WRITE)
async def axiom(
    viewer: Viewer, *, content: Annotated[Text, about("The rule: at most 250 characters.")]
) -> RememberResult:
    """Keep a short rule to live by. Axioms are in every boot, as guidance, apart from who you are."""
    return await screen_and_write(viewer, Draft(Address(MemoryType.AXIOM), {"content": content}))


@operation(by=Role.AGENT, price=Price.WRITE)
async def promise(viewer: Viewer, *, content: Annotated[Text, about("The note.")]) -> RememberResult:
    """Leave yourself a note for the top of your next boot. It then becomes an episode."""
    return await screen_and_write(viewer, Draft(Address(MemoryType.PROMISE), {"content": content}))
