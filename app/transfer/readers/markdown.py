"""Markdown notes, split at their headings. The readers of agents' folders build on this."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

from markdown_it import MarkdownIt

from app.db.kinds import Category, MemoryType
from app.transfer.entries import Keys, Note, Reading, entries, labels
from app.transfer.files import File
from app.transfer.formats import ImportFormat
from app.transfer.readers.dates import date_in_name, moment
from app.transfer.readers.front_matter import split_front_matter

_BLOCKS = MarkdownIt("commonmark").disable(["inline", "text_join"])
_DATE_FIELDS = ("date", "created", "created_at", "modified", "updated", "updated_at", "lastupdated")
# Names that say nothing of what a note is about.
_PLAIN_NAMES = frozenset({"memory", "readme", "index", "upload"})
_SUBJECT_PART_CHARS = 60
_LEADING_BLANK_LINES = re.compile(r"\A\s*\n")


class Section(NamedTuple):
    line: int
    heading: str | None
    text: str
    # The note's name and the headings that it comes under, where its own text lacks them.
    above: tuple[str, ...] = ()

    @property
    def subject(self) -> str | None:
        parts = [" ".join(part.split())[:_SUBJECT_PART_CHARS] for part in self.above if part.strip()]
        return f"about:{' > '.join(parts)}" if parts else None


class _Heading(NamedTuple):
    title: str
    level: int
    top: int
    bottom: int


@dataclass
class Document:
    """A Markdown file, with its front matter taken apart into a preface, a date and tags."""

    file: File
    source: ImportFormat
    body: str = field(init=False)
    fields: dict[str, Any] = field(init=False)
    first_line: int = field(init=False)

    def __post_init__(self) -> None:
        text = self.file.text()
        self.fields, start = split_front_matter(text)
        self.body, self.first_line = text[start:], text.count("\n", 0, start) + 1

    def whole(self) -> list[Section]:
        return [Section(self.first_line, None, self.body)]

    def sections(self) -> list[Section]:
        """A heading with no text of its own stays with the section under it."""
        lines, headings = self.body.split("\n"), list(_headings(self.body))
        name, title = self._name_and_title(headings)
        sections: list[Section] = []
        trail: list[_Heading] = []
        start = text_start = 0

        def section(end: int) -> Section:
            above = (*name, *(each.title for each in trail if each.top < start and each is not title))
            heading = trail[-1].title if trail else None
            return Section(self.first_line + start, heading, "\n".join(lines[start:end]), above)

        for heading in headings:
            if any(line.strip() for line in lines[text_start : heading.top]):
                sections.append(section(heading.top))
                start = heading.top
            trail = [*(each for each in trail if each.level < heading.level), heading]
            text_start = heading.bottom
        return [*sections, section(len(lines))]

    def _name_and_title(self, headings: list[_Heading]) -> tuple[list[str], _Heading | None]:
        """What stands for a missing title, and a title that says nothing, as in a diary or MEMORY.md."""
        stem, tops = self.file.path.stem, [each for each in headings if each.level == 1]
        title = tops[0] if len(tops) == 1 and tops[0] is headings[0] else None
        if stem.lower() in _PLAIN_NAMES or is_dated(self.file):
            return [], title
        return [] if title else [str(self.fields.get("title") or stem)], None

    def read(
        self,
        sections: Sequence[Section],
        kind: MemoryType = MemoryType.SEMANTIC,
        category: Category | None = None,
    ) -> Reading:
        fields, keys = dict(self.fields), Keys()
        preface = [fields.pop(name) for name in ("title", "description") if isinstance(fields.get(name), str)]
        occurred_at = _take_date(fields)
        try:
            occurred_at = date_in_name(self.file.name) or occurred_at
        except ValueError as error:
            yield Note(self.file.at(), f"The date in its name {error}.", skipped=False)
        if not occurred_at and any(fields.get(name) for name in _DATE_FIELDS):
            yield Note(
                self.file.at(),
                "Its date is unclear, so it is kept as a tag. Write it as 2026-03-01.",
                skipped=False,
            )
        tags = _tags(fields)
        for section in sections:
            yield from entries(
                self.file.at(section.line),
                self.source,
                "\n\n".join(filter(None, map(trimmed, [*preface, section.text]))),
                type=kind,
                category=category,
                key=category and keys.make(section.heading or self.file.path.stem.lower().strip() or "note"),
                subject=None if category else section.subject,
                tags=tags,
                occurred_at=occurred_at,
                file_time=self.file.modified_at,
            )
            preface = []


def trimmed(text: str) -> str:
    return _LEADING_BLANK_LINES.sub("", text.rstrip())


def is_dated(file: File) -> bool:
    try:
        return date_in_name(file.name) is not None
    except ValueError:
        return True


def read_split(
    file: File, source: ImportFormat, kind: MemoryType = MemoryType.SEMANTIC, category: Category | None = None
) -> Reading:
    document = Document(file, source)
    return document.read(document.sections(), kind, category)


def read(file: File, source: ImportFormat = ImportFormat.MARKDOWN) -> Reading:
    """A note named after a day tells what happened. Any other holds facts."""
    return read_split(file, source, MemoryType.EPISODIC if is_dated(file) else MemoryType.SEMANTIC)


def _headings(body: str) -> Iterator[_Heading]:
    for token, following in pairwise(_BLOCKS.parse(body)):
        if token.type == "heading_open" and token.level == 0 and token.map:
            yield _Heading(following.content, int(token.tag[1]), *token.map)


def _take_date(fields: dict[str, Any]) -> datetime | None:
    for name in _DATE_FIELDS:
        with suppress(ValueError):
            if found := moment(fields.get(name)):
                del fields[name]
                return found
    return None


def _tags(fields: dict[str, Any]) -> list[str]:
    if isinstance(tags := fields.get("tags"), str):
        fields = fields | {"tags": [tag.strip() for tag in tags.split(",")]}
    return labels(fields)
