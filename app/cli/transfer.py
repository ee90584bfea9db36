import json
import sys
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from app.cli.client import check, server
from app.cli.database import fail
from app.cli.memories import AsJson

if TYPE_CHECKING:
    import httpx
    from rich.progress import Progress

FORMATS = "revell, openclaw, hermes, claude-code, mem0, letta, mcp-memory, markdown or memories"


def export(
    format: Annotated[
        str, typer.Option(help="jsonl, which can be imported, or markdown, for people.")
    ] = "jsonl",
) -> None:
    """Write every memory to standard output."""
    with (
        server() as client,
        client.stream("GET", "/api/v1/export", params={"format": format}, timeout=None) as response,
    ):
        check(response)
        sys.stdout.buffer.writelines(response.iter_bytes())


def import_(
    path: Annotated[
        Path, typer.Argument(exists=True, allow_dash=True, help="A file, a folder, or - for standard input.")
    ],
    format: Annotated[str | None, typer.Option(help=f"Only if it is told wrongly: {FORMATS}.")] = None,
    user: Annotated[str | None, typer.Option(help="For mem0: the user_id to take, or * for all.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only report what would happen.")] = False,
    as_json: AsJson = False,
) -> None:
    """Import an export, Markdown notes, or another program's memories. Only what is new is added."""
    from rich.console import Console
    from rich.progress import Progress

    from app.cli.packing import pack
    from app.transfer.summary import describe

    options = {"format": format, "user": user, "dry_run": dry_run}
    console = Console(stderr=True)
    with server() as client, TemporaryFile() as packed:
        pack(path, packed)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
            report = _upload(client, packed, {name: value for name, value in options.items() if value}, bar)
        print(json.dumps(report, ensure_ascii=False, indent=2) if as_json else describe(report))
        if report["stored"] and not dry_run:
            _tell_embedding(client)


def _upload(
    client: "httpx.Client", packed: IO[bytes], options: dict[str, Any], bar: "Progress"
) -> dict[str, Any]:
    task = bar.add_task("Reading", total=None)
    packed.seek(0)
    headers = {"Accept": "application/x-ndjson", "Content-Type": "application/zip"}
    with client.stream(
        "POST", "/api/v1/import", params=options, content=packed, headers=headers, timeout=None
    ) as response:
        check(response)
        unread = b""
        for chunk in response.iter_bytes():
            *lines, unread = (unread + chunk).split(b"\n")
            for line in map(json.loads, lines):
                if "code" in line:
                    fail(f"{line['code']}: {line['detail']} Run the import again to finish it.")
                if "done" not in line:
                    return dict(line)
                bar.update(task, description="Storing", completed=line["done"], total=line["total"])
    return fail("The import was cut off. Run it again to finish it.")


def _tell_embedding(client: "httpx.Client") -> None:
    response = client.get("/api/v1/search-status")
    if response.is_success and (status := response.json())["embedded"] < status["total"]:
        typer.echo(
            f"{status['embedded']:,} of {status['total']:,} memories are embedded. The rest follow in the "
            "background, and are found by their words meanwhile. See GET /api/v1/search-status.",
            err=True,
        )
