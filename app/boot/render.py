"""A boot's contents as blocks of text, one for each mark, sentence of the frame, or memory."""

from collections.abc import Iterator
from itertools import groupby

from app.boot import frame, lines
from app.boot.contents import Contents
from app.boot.views import Occasion
from app.core.clock import ago
from app.core.prose import counted
from app.core.viewer import Viewer


def blocks_of(contents: Contents, viewer: Viewer) -> list[str]:
    blocks = [frame.OPENING[contents.occasion], _welcome(contents)]
    axioms = [lines.bullet(axiom, viewer) for axiom in contents.axioms]
    edits = [lines.pending_edit(edit, viewer, contents.at) for edit in contents.pending_edits]
    sections = {
        frame.PROMISES: [lines.bullet(promise, viewer) for promise in contents.promises],
        frame.CORE: list(_core(contents, viewer)) or [frame.NO_CORE],
        frame.AXIOMS: axioms and [frame.AXIOMS_INTRODUCTION, *axioms],
        frame.WORKING: _working(contents, viewer) or [frame.NO_WORKING[contents.occasion]],
        frame.EPISODES: _episodes(contents, viewer) or [frame.NO_EPISODES],
        frame.PENDING_EDITS: edits and [*edits, "To cancel one, call revell_cancel_edit with its id."],
        frame.NOTICES: [f"• {notice}" for notice in contents.notices],
        frame.END: [frame.CLOSE[contents.occasion]],
    }
    for mark, section in sections.items():
        if section:
            blocks += [f"\n{mark}", *section]
    return blocks


def _welcome(contents: Contents) -> str:
    welcome = frame.WELCOME[contents.occasion]
    if contents.occasion is not Occasion.COMPACTION:
        return welcome
    if contents.last_write_at is None:
        return f"{welcome} You have not written anything down yet."
    return f"{welcome} You last wrote {ago(contents.last_write_at, contents.at)}; anything since is not here."


def _core(contents: Contents, viewer: Viewer) -> Iterator[str]:
    for category, memories in groupby(contents.core, key=lambda memory: str(memory.category)):
        yield f"[{category.title()}]"
        yield from (lines.keyed(memory, viewer) for memory in memories)


def _working(contents: Contents, viewer: Viewer) -> list[str]:
    shown = [lines.working(memory, viewer, contents.at) for memory in contents.working]
    if left_out := contents.working_left_out:
        what = counted(left_out, "more working memory", "more working memories")
        shown.append(f"({what} left out; revell_recall_exact with types working lists them all.)")
    return shown


def _episodes(contents: Contents, viewer: Viewer) -> list[str]:
    shown = [lines.episode(memory, viewer, contents.at) for memory in contents.episodes]
    if left_out := contents.episodes_left_out:
        shown.append(f"({counted(left_out, 'more episode')} left out; revell_recall finds them.)")
    return shown
