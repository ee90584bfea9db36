"""Everything is read and checked into a temporary file first, so a damaged import changes nothing."""

import pickle
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from uuid import UUID

from app.db.kinds import Category, MemoryType
from app.memory.drafts import Address, Draft
from app.transfer.entries import Entry, Note, Reading
from app.transfer.files import Place
from app.transfer.marks import Marks
from app.transfer.records import Header, VersionRecord
from app.transfer.report import Outcome

# A batch is one transaction, and holds the account's lock and the event loop only briefly.
BATCH_ROWS = 500
BATCH_BYTES = 2**20

# The types that share a cap. There are few of them, and they are stored first.
CAPPED = frozenset({MemoryType.CORE, MemoryType.AXIOM, MemoryType.PROMISE})

_TABLES = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE entry (number INTEGER PRIMARY KEY, mark BLOB UNIQUE, capped INTEGER, pickled BLOB);
    CREATE TABLE version (entry INTEGER, pickled BLOB);
    CREATE INDEX version_entry ON version (entry);"""


class Staged(NamedTuple):
    number: int
    mark: UUID
    entry: Entry


class Staging:
    """A nameless SQLite file: it finds repeats without holding them in memory, and vanishes on a crash."""

    def __init__(self) -> None:
        self._file = sqlite3.connect("", check_same_thread=False)
        self._file.executescript(_TABLES)
        self._in_use = threading.Lock()
        self.headers: list[Header] = []
        self.count = 0

    def close(self) -> None:
        # A cancelled request gets here while `fill` is still running in its thread.
        with self._in_use:
            self._file.close()

    def fill(self, reading: Reading, marks: Marks, outcome: Outcome) -> None:
        """Blocks until every file is read."""
        number = None
        for item in reading:
            with self._in_use:
                if isinstance(item, Entry):
                    number = self._add(item, marks.of_entry(item))
                    outcome.already_imported += number is None
                elif isinstance(item, Note):
                    outcome.note(item)
                elif isinstance(item, Header):
                    self.headers = [*self.headers[:1], item]
                else:
                    self._file.execute("INSERT INTO version VALUES (?, ?)", (number, pickle.dumps(item)))

    def _add(self, entry: Entry, mark: UUID) -> int | None:
        values = (mark.bytes, entry.address.type in CAPPED, _packed(entry))
        added = self._file.execute("INSERT OR IGNORE INTO entry VALUES (NULL, ?, ?, ?)", values)
        self.count += added.rowcount
        return added.lastrowid if added.rowcount else None

    def batches(self, *, capped: bool) -> Iterator[list[Staged]]:
        query = (
            "SELECT number, mark, pickled FROM entry WHERE number > ? AND capped = ? ORDER BY number LIMIT ?"
        )
        last = 0
        while True:
            batch, size = [], 0
            for number, mark, pickled in self._file.execute(query, (last, capped, BATCH_ROWS)):
                batch.append(Staged(number, UUID(bytes=mark), _unpacked(pickled)))
                if (size := size + len(pickled)) > BATCH_BYTES:
                    break
            if not batch:
                return
            last = batch[-1].number
            yield batch

    def versions(self, staged: Staged) -> Iterator[VersionRecord]:
        found = self._file.execute("SELECT pickled FROM version WHERE entry = ?", (staged.number,))
        return (pickle.loads(pickled) for (pickled,) in found)

    def drop(self, unwanted: Iterable[Staged]) -> None:
        numbers = [(staged.number,) for staged in unwanted]
        self._file.executemany("DELETE FROM entry WHERE number = ?", numbers)
        self.count -= len(numbers)


def _packed(entry: Entry) -> bytes:
    """As plain values: pickling the classes by name would take several times as long."""
    draft, (kind, category, key) = entry.draft, entry.address
    address = (kind.value, category and category.value, key)
    source = (draft.source, draft.source_file)
    rest = (entry.record, entry.file_time, entry.subject)
    return pickle.dumps((tuple(entry.place), address, draft.supplied, source, rest))


def _unpacked(pickled: bytes) -> Entry:
    place, (kind, category, key), supplied, source, rest = pickle.loads(pickled)
    address = Address(MemoryType(kind), category and Category(category), key)
    return Entry(Place(*place), Draft(address, supplied, *source), *rest)
