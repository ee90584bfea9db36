"""The export: whole, as a download, or in pages for the interfaces that cannot stream."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, aclosing
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Annotated

from starlette.responses import StreamingResponse

from app.accounts.audit import record
from app.core.clock import now
from app.core.errors import Conflict
from app.core.inputs import Cursor, about
from app.core.operation import ANYONE, operation
from app.core.paging import bad_cursor
from app.core.viewer import Viewer
from app.core.views import View, Words
from app.db.kinds import EventKind
from app.transfer.formats import ExportFormat
from app.transfer.snapshot import Snapshot, snapshot
from app.transfer.writers import JsonLines, Markdown, writer_for

# About what a model's host lets through as one tool result.
PAGE_BYTES = 50_000
CHUNK_BYTES = 2**18

_CURSOR = re.compile(r"([0-9]{1,18})\.([0-9]{1,18})")

Format = Annotated[ExportFormat, about("jsonl can be imported; markdown is for people.")]


class ExportPage(View):
    """Part of an export. Joined in order, the pages make the file."""

    text: Words[str]
    """Whole lines of the file."""
    next_cursor: str | None
    """Pass this as `cursor` for the next page. Null on the last page."""


@operation(by=ANYONE, read_only=True, needs_words=True)
async def export(viewer: Viewer, *, format: Format = ExportFormat.JSONL, cursor: Cursor = None) -> ExportPage:
    """Export every memory, a page at a time."""
    if not (position := _CURSOR.fullmatch(cursor or "0.0")):
        raise bad_cursor()
    writer, (revision, skip) = writer_for(format), map(int, position.groups())
    async with snapshot(viewer.account_id) as taken:
        if cursor and revision != taken.account.revision:
            raise Conflict(
                "The memories have changed since the first page. Start again with no cursor, or use "
                "`revell export`, which takes them all at one moment."
            )
        text, done = await _page(taken, writer, skip)
    if not cursor:
        await record(viewer, EventKind.EXPORTED)
    return ExportPage(text=Words(text.decode()), next_cursor=done and f"{taken.account.revision}.{done}")


async def _page(taken: Snapshot, writer: JsonLines | Markdown, done: int) -> tuple[bytes, int | None]:
    """The text, and how many records are done if more remain."""
    text = b"" if done else writer.opening(taken.account)
    async with aclosing(taken.batches(done)) as batches:
        async for batch in batches:
            for row in batch:
                if len(text) > PAGE_BYTES:
                    return text, done
                text, done = text + writer.record(row), done + 1
    return text + writer.closing(done), None


async def download(viewer: Viewer, format: ExportFormat = ExportFormat.JSONL) -> StreamingResponse:
    """It goes by way of a temporary file, so that a slow reader holds no database connection."""
    viewer.require_words()
    writer, records = writer_for(format), 0
    with ExitStack() as unless_finished:
        file = unless_finished.enter_context(TemporaryFile())
        async with snapshot(viewer.account_id) as taken:
            file.write(writer.opening(taken.account))
            async for batch in taken.batches():
                file.writelines(map(writer.record, batch))
                records += len(batch)
        file.write(writer.closing(records))
        await record(viewer, EventKind.EXPORTED)
        unless_finished.pop_all()
    headers = {
        "Content-Length": str(file.tell()),
        "Content-Disposition": f'attachment; filename="revell-{now():%Y-%m-%d}.{writer.suffix}"',
    }
    return StreamingResponse(_chunks(file), media_type=writer.media_type, headers=headers)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        yield from iter(partial(file.read, CHUNK_BYTES), b"")
