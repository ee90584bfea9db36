"""Claude Code's `memory` folder: one topic to a file, and an index."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote

from app.db.kinds import Category, MemoryType
from app.transfer.entries import Note, Reading
from app.transfer.files import File
from app.transfer.formats import ImportFormat
from app.transfer.readers.markdown import Document, Section

_INDEX = "memory.md"
_INDEX_LINE = re.compile(
    r"^[ \t]*(?:(?:[-*+]|\d+\.)[ \t]+)?\**\[[^\n]{0,300}?\]\(<?([^\n]{1,300}?\.md)>?\).*", re.I | re.M
)
_TYPE_LINE = re.compile(r"^\s?\s?\s?\s?type:[ \t]*[\"']?(?:user|feedback|project|reference)\b", re.I | re.M)


def recognises(files: Sequence[File], folder: str) -> bool:
    if any(file.parts[-1] == _INDEX and _INDEX_LINE.search(file.head()) for file in files):
        return True
    in_memory = [file for file in files if (folder, *file.parts)[-2] == "memory" or len(files) == 1]
    if any(file.parts == (_INDEX,) for file in files):
        in_memory = list(files)
    return any(
        head.lstrip().startswith("---") and _TYPE_LINE.search(head) for head in map(File.head, in_memory)
    )


def read(files: Sequence[File]) -> Reading:
    names = {file.parts[-1] for file in files}
    for file in files:
        document = Document(file, ImportFormat.CLAUDE_CODE)
        if file.parts[-1] == _INDEX:
            yield from _read_index(document, names)
        elif str(document.fields.get("type")).lower() == "user":
            # Each project has a folder of its own, and may have a file of the same name.
            name = "/".join([*file.parts[-3:-2], file.path.stem.lower()])
            topic = Section(document.first_line, name, document.body)
            yield from document.read([topic], MemoryType.CORE, Category.RELATIONSHIP)
        else:
            yield from document.read(document.whole())


def _read_index(index: Document, names: set[str]) -> Reading:
    """Agents do write notes straight into the index, and those are kept."""

    def unless_present(line: re.Match[str]) -> str:
        return "" if PurePosixPath(unquote(line[1])).name.lower() in names else line[0]

    kept = []
    for section in index.sections():
        text = _INDEX_LINE.sub(unless_present, section.text)
        if text != section.text:
            yield Note(index.file.at(section.line), "Lines of the index only point to the topic files.")
        if any(line.strip() and not line.startswith("#") for line in text.split("\n")):
            kept.append(section._replace(text=text))
    yield from index.read(kept)
