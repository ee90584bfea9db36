"""Telling the format from the files, and handing them to its reader."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from app.core.errors import InvalidInput
from app.transfer.entries import Note, Reading
from app.transfer.files import File
from app.transfer.formats import ImportFormat
from app.transfer.readers import (
    claude_code,
    hermes,
    letta,
    markdown,
    mcp_memory,
    mem0,
    memories,
    openclaw,
    revell,
)
from app.transfer.readers.json_values import values
from app.transfer.readers.signs import data_format, is_wanted

_FOLDER_FORMATS = (
    ImportFormat.OPENCLAW,
    ImportFormat.HERMES,
    ImportFormat.CLAUDE_CODE,
    ImportFormat.MARKDOWN,
)


@dataclass(frozen=True)
class Source:
    """Files, and the format that each is to be read as."""

    parts: dict[ImportFormat, list[File]]
    unread: list[File]
    user: str | None

    @property
    def formats(self) -> list[ImportFormat]:
        return list(self.parts)

    def read(self) -> Reading:
        for format, files in self.parts.items():
            yield from _read(format, files, self.user)
        yield from (Note(file.at(), "It is hidden, or is not a file of memories.") for file in self.unread)


def identify(files: Sequence[File], format: ImportFormat | None = None, user: str | None = None) -> Source:
    folder, files = _without_common_folder(files)
    if len(files) == 1 and not folder:
        return Source({format or _lone_format(files[0]): files}, [], user)
    parts: dict[ImportFormat, list[File]] = {}
    wanted = [file for file in files if is_wanted(file)]
    if format in (None, *_FOLDER_FORMATS) and (notes := [file for file in wanted if file.is_markdown]):
        parts[format or _folder_format(notes, folder)] = notes
    # An agent's own folder also holds its settings and sessions, in JSON that only looks like memories.
    if format not in _FOLDER_FORMATS and set(parts) <= {ImportFormat.MARKDOWN}:
        for file in wanted:
            if not file.is_markdown and (found := data_format(file)) and format in (None, found):
                parts.setdefault(found, []).append(file)
    if not parts:
        raise InvalidInput(
            f"None of these files holds memories in the format {format or ' or '.join(ImportFormat)}."
        )
    chosen = {file.name for group in parts.values() for file in group}
    return Source(parts, [file for file in files if file.name not in chosen], user)


def _without_common_folder(files: Sequence[File]) -> tuple[str, list[File]]:
    tops = {file.path.parts[0] for file in files if file.parts[0] != "__macosx"}
    inside = [file for file in files if file.path.parts[0] in tops]
    if len(tops) != 1 or any(len(file.parts) == 1 for file in inside):
        return "", sorted(files, key=lambda file: file.parts)
    renamed = (replace(file, name="/".join(file.path.parts[1:])) for file in inside)
    return tops.pop().lower(), sorted(renamed, key=lambda file: file.parts)


def _lone_format(file: File) -> ImportFormat:
    if file.is_markdown:
        return _folder_format([file], "")
    if found := data_format(file):
        return found
    # Broken JSON, or another encoding, has a more useful message of its own.
    if next(file.chunks(), "").lstrip().startswith(("{", "[")):
        next(values(file), None)
    raise file.at().damaged(
        f"is in no format that Revell recognises. Give its `format` ({', '.join(ImportFormat)}), or, for "
        "Markdown, a `name` such as MEMORY.md"
    )


def _folder_format(notes: Sequence[File], folder: str) -> ImportFormat:
    if hermes.recognises(notes, folder):
        return ImportFormat.HERMES
    if openclaw.recognises(notes):
        return ImportFormat.OPENCLAW
    return ImportFormat.CLAUDE_CODE if claude_code.recognises(notes, folder) else ImportFormat.MARKDOWN


def _read(format: ImportFormat, files: Sequence[File], user: str | None) -> Reading:
    together = {
        ImportFormat.OPENCLAW: openclaw.read,
        ImportFormat.HERMES: hermes.read,
        ImportFormat.CLAUDE_CODE: claude_code.read,
    }
    singly: dict[ImportFormat, Callable[[File], Reading]] = {
        ImportFormat.MARKDOWN: markdown.read,
        ImportFormat.REVELL: revell.read,
        ImportFormat.MEM0: partial(mem0.read, user=user),
        ImportFormat.LETTA: letta.read,
        ImportFormat.MCP_MEMORY: mcp_memory.read,
        ImportFormat.MEMORIES: memories.read,
    }
    return together[format](files) if format in together else chain.from_iterable(map(singly[format], files))
