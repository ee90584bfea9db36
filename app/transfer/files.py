"""The files that an import reads, wherever they are kept."""

import codecs
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import PurePosixPath
from typing import IO, NamedTuple, Self

from app.core.errors import InvalidInput, TooLarge
from app.core.inputs import NOTE_CHARS_MAX
from app.core.prose import one_line

IMPORT_BYTES_MAX = 256 * 2**20
FILES_MAX = 200_000
CHUNK_BYTES = 2**16
MARKDOWN_SUFFIXES = frozenset({".md", ".markdown", ".mdx"})

# The last two are what zipfile raises for a password and for an unknown compression method.
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError)


class Place(NamedTuple):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return one_line(self.file) + (f", line {self.line}" if self.line else "")

    def damaged(self, cause: str) -> InvalidInput:
        return InvalidInput(f"{self}: {cause.rstrip('.')}. Nothing was imported.")


def too_large() -> TooLarge:
    return TooLarge(f"An import is at most {IMPORT_BYTES_MAX // 2**20} MB. Send it in several parts.")


@dataclass(frozen=True)
class File:
    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    modified_at: datetime | None = None

    @classmethod
    def of(cls, name: str, stream: IO[bytes]) -> Self:
        def rewound() -> AbstractContextManager[IO[bytes]]:
            stream.seek(0)
            return nullcontext(stream)

        return cls(name, rewound)

    @classmethod
    def of_text(cls, name: str, text: str) -> Self:
        return cls.of(name, io.BytesIO(text.encode(errors="surrogatepass")))

    @property
    def path(self) -> PurePosixPath:
        return PurePosixPath(self.name.replace("\\", "/"))

    @property
    def parts(self) -> tuple[str, ...]:
        """The folders and the name, in lower case."""
        return tuple(part.lower() for part in self.path.parts)

    @property
    def is_markdown(self) -> bool:
        return self.path.suffix.lower() in MARKDOWN_SUFFIXES

    def at(self, line: int | None = None) -> Place:
        return Place(self.name, line)

    def _bytes(self) -> Iterator[bytes]:
        try:
            with self.open() as stream:
                yield from iter(partial(stream.read, CHUNK_BYTES), b"")
        except _ZIP_FAULTS:
            raise self.at().damaged("is damaged or encrypted in the zip file") from None

    def head(self) -> str:
        """Enough of the start to tell the format by."""
        return next(self._bytes(), b"").decode("utf-8-sig", errors="replace")

    def chunks(self) -> Iterator[str]:
        line = 1
        try:
            for chunk in codecs.iterdecode(self._bytes(), "utf-8-sig"):
                yield chunk
                line += chunk.count("\n")
        except UnicodeDecodeError as error:
            place = self.at(line + error.object.count(b"\n", 0, error.start))
            raise place.damaged("is not UTF-8 text. Save the file as UTF-8") from None

    def text(self) -> str:
        return io.StringIO("".join(self.chunks()), newline=None).read()


def unpacked(files: list[File]) -> list[File]:
    """The files in a zip file that comes alone, or else the files themselves."""
    file = files[0]
    if len(files) > 1 or not file.head().startswith(("PK\x03\x04", "PK\x05\x06")):
        return files
    try:
        with file.open() as stream:
            archive = zipfile.ZipFile(stream)
    except (*_ZIP_FAULTS, ValueError):
        raise file.at().damaged("is a damaged zip file") from None
    members = [member for member in archive.infolist() if member.filename and not member.is_dir()]
    if len(members) > FILES_MAX:
        raise TooLarge(f"An import has at most {FILES_MAX:,} files. Send it in several parts.")
    if sum(member.file_size for member in members) > IMPORT_BYTES_MAX:
        raise too_large()
    return [
        File(member.filename[-NOTE_CHARS_MAX:], partial(archive.open, member), _modified_at(member))
        for member in members
    ]


def _modified_at(member: zipfile.ZipInfo) -> datetime | None:
    """1980 is what a zip file says when it does not know."""
    try:
        return datetime(*member.date_time, tzinfo=UTC) if member.date_time[0] > 1980 else None
    except ValueError:
        return None
