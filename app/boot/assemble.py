from dataclasses import replace

from app.boot import lines
from app.boot.contents import BUDGET_CHARS, Candidates, Contents, gather
from app.boot.parts import split_into_parts
from app.boot.render import blocks_of
from app.boot.views import Boot, Occasion
from app.core.clock import now
from app.core.viewer import Viewer
from app.core.views import Words
from app.db.kinds import MemoryType
from app.db.models.accounts import Account
from app.memory.views import MemoryView

RECENT_CHARS_MIN = 2_500
# The current task outranks even the newest episodes; a long list of older tasks does not.
WORKING_FIRST = 3


async def assemble(viewer: Viewer, account: Account, occasion: Occasion) -> Boot:
    contents, candidates = await gather(viewer, account, occasion, now())
    _fill(contents, candidates, viewer)
    blocks = blocks_of(contents, viewer)
    text = "\n".join(blocks)
    lasting = "\n".join(blocks_of(replace(contents, promises=[]), viewer)) if contents.promises else text
    return Boot(
        **vars(contents) | {"notices": Words(contents.notices)},
        text=Words(text),
        parts=Words(split_into_parts(blocks)),
        text_without_promises=Words(lasting),
        generated_at=contents.at,
        working_left_out=contents.working_left_out,
        episodes_left_out=contents.episodes_left_out,
        size=len(text),
        budget=BUDGET_CHARS,
        # Counting bytes keeps the estimate fair for scripts that take more tokens for each character.
        token_estimate=-(-len(text.encode()) // 4),
    )


def _fill(contents: Contents, candidates: Candidates, viewer: Viewer) -> None:
    """Add working memories and episodes, each whole or not at all, to the room that the rest leaves."""
    room_chars = max(RECENT_CHARS_MIN, BUDGET_CHARS - len("\n".join(blocks_of(contents, viewer))))
    working = candidates.working
    ranked = [*working[:WORKING_FIRST], *candidates.newest, *working[WORKING_FIRST:], *candidates.salient]
    for row in {row.id: row for row in ranked}.values():
        if len(row.content) >= room_chars:
            continue
        is_working = row.type is MemoryType.WORKING
        memory = MemoryView.of(row)
        chars = len((lines.working if is_working else lines.episode)(memory, viewer, contents.at)) + 1
        if chars <= room_chars:
            (contents.working if is_working else contents.episodes).append(memory)
            room_chars -= chars
    contents.episodes.sort(key=lambda memory: (memory.occurred_at, memory.id))
