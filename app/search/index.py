"""One account's live memories, in the form that ranking needs. It holds none of their text."""

import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from app.core.filters import RecallFilter
from app.db.kinds import MemoryType
from app.search import english, passages, words
from app.search.embedder import Floats
from app.search.postings import Postings, Slots
from app.search.timeline import COLUMNS, Timeline
from app.search.vectors import Vectors

# What a dictionary spends on one memory, and an index on being there at all.
ENTRY_BYTES = 150
EMPTY_BYTES = 4000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TYPES = {kind: number for number, kind in enumerate(MemoryType)}
# "Ana: ..." or "Decision: ...": whose words these are, or what kind.
_LABEL = re.compile(r"\W{0,2}(\w+(?: \w+){0,2})\W{0,2}:\s")


class Entry(NamedTuple):
    id: UUID
    version: int
    type: MemoryType
    key: str | None
    content: str
    tags: list[str]
    importance: float
    occurred_at: datetime


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def label_term(stem: str) -> str:
    return f"\0label {stem}"


def _tag_term(tag: str) -> str:
    return f"\0tag {tag}"


class Index:
    """Each passage has a slot, and a memory's slots are adjacent. Slots are retired, never reused."""

    def __init__(self) -> None:
        self.postings = Postings()
        self.vectors = Vectors()
        # The memories that still lack vectors, oldest change first, with their number of passages.
        self.unembedded: dict[bytes, int] = {}
        self.slots_used = 0
        self.slots_retired = 0
        self._columns = {name: np.zeros(0, kind) for name, kind in COLUMNS.items()}
        self._first_slots: dict[bytes, int] = {}
        self._timeline: Timeline | None = None

    @property
    def nbytes(self) -> int:
        # The timeline is about as large as the columns that it is made from.
        columns = 2 * sum(column.nbytes for column in self._columns.values())
        entries = ENTRY_BYTES * (len(self._first_slots) + len(self.unembedded))
        return EMPTY_BYTES + self.postings.nbytes + self.vectors.nbytes + columns + entries

    @property
    def timeline(self) -> Timeline:
        if self._timeline is None:
            self._timeline = Timeline({name: each[: self.slots_used] for name, each in self._columns.items()})
        return self._timeline

    def add(self, entries: Sequence[Entry]) -> None:
        """Each replaces any earlier version of its memory."""
        self.remove(entry.id.bytes for entry in entries)
        rows: list[tuple[object, ...]] = []
        terms: list[set[str]] = []
        for entry in entries:
            texts = passages.split(entry.content)
            name, first = entry.id.bytes, self.slots_used + len(rows)
            self._first_slots[name], self.unembedded[name] = first, len(texts)
            occurred = microseconds(entry.occurred_at)
            facts = (
                True,
                name,
                entry.version,
                first,
                len(texts),
                _TYPES[entry.type],
                entry.importance,
                occurred,
            )
            shared = _shared_terms(entry)
            for text in texts:
                own = set(words.terms(text))
                rows.append((*facts, len(own - english.FUNCTION_STEMS), *_cues(text, own)))
                terms.append(own | shared)
        if rows:
            self.postings.add(self.slots_used, terms)
            self._append(rows)

    def remove(self, names: Iterable[bytes]) -> None:
        for name in names:
            if (first := self._first_slots.pop(name, None)) is not None:
                count = int(self._columns["passages"][first])
                self._columns["live"][first : first + count] = False
                self.unembedded.pop(name, None)
                self.slots_retired += count
                self._timeline = None

    def keep_only(self, names: set[bytes]) -> None:
        self.remove(self._first_slots.keys() - names)

    def add_vectors(self, found: Iterable[tuple[UUID, int, Floats]]) -> int:
        """Take those made from the version held here, and say how many memories that was."""
        slots: list[int] = []
        taken: list[Floats] = []
        for memory_id, version, vectors in found:
            first = self._first_slots.get(name := memory_id.bytes, 0)
            if self.unembedded.get(name) == len(vectors) and self._columns["version"][first] == version:
                del self.unembedded[name]
                slots += range(first, first + len(vectors))
                taken.append(vectors)
        if taken:
            self.vectors.put(np.array(slots), np.concatenate(taken, dtype=np.float32))
        return len(taken)

    def memory_ids(self, slots: Slots) -> list[UUID]:
        return [UUID(bytes=name) for name in self._columns["id"][slots].tolist()]

    def qualifying(self, filter: RecallFilter) -> NDArray[np.bool_] | None:
        """Which places on the timeline the filter lets through; None for all."""
        column = {name: each[: self.slots_used] for name, each in self._columns.items()}
        tests = []
        if filter.types:
            tests.append(np.isin(column["type"], [_TYPES[kind] for kind in filter.types]))
        if filter.since:
            tests.append(column["occurred"] >= microseconds(filter.since))
        if filter.until:
            tests.append(column["occurred"] <= microseconds(filter.until))
        if filter.min_importance:
            tests.append(column["importance"] >= filter.min_importance)
        if filter.tags:
            tests.append(np.zeros(self.slots_used, np.bool_))
            tests[-1][np.concatenate(self.postings.find([_tag_term(tag) for tag in filter.tags]))] = True
        return np.logical_and.reduce(tests)[self.timeline.slots] if tests else None

    def _append(self, rows: list[tuple[object, ...]]) -> None:
        start, end = self.slots_used, self.slots_used + len(rows)
        for name, values in zip(COLUMNS, zip(*rows, strict=True), strict=True):
            if end > len(self._columns[name]):
                self._columns[name] = np.resize(self._columns[name], end + end // 4)
            self._columns[name][start:end] = values
        self.slots_used, self._timeline = end, None


def _shared_terms(entry: Entry) -> set[str]:
    """What every passage of the memory answers to."""
    terms = set(map(_tag_term, entry.tags))
    if entry.key or entry.tags:
        terms.update(words.terms(" ".join([entry.key or "", *entry.tags])))
    if label := _LABEL.match(entry.content):
        terms.update(map(label_term, words.stems(words.fold(label[1]))))
    return terms


def _cues(text: str, terms: set[str]) -> tuple[bool, ...]:
    asks = "? " in text or "？" in text or text.endswith("?")
    kinds = (english.TIME_STEMS, english.CHANGE_STEMS, english.FIRST_PERSON)
    return asks, *(not terms.isdisjoint(stems) for stems in kinds)
