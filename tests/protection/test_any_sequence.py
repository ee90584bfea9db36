"""Random sequences of everything that can touch a protected memory, against a ledger kept here."""

import random
from collections import Counter
from contextlib import suppress
from datetime import datetime, timedelta

import pytest

from app.core.clock import now
from tests.protection.selves import BLEAK, GROWN, WREN, history, write
from tests.support.callers import INTERFACES, Refused

COOLING = timedelta(hours=48)
KEYS = ["name", "self"]
# Held against anything, and held only against a healthy text.
ERASING, SHORT = BLEAK, "I am Wren."
TEXTS = [WREN, GROWN, ERASING, ERASING, SHORT, SHORT]


class Life:
    def __init__(self, agent, later, seed):
        self.agent, self.later, self.random = agent, later, random.Random(seed)
        # By key: the id and text that are live, and when a healthy text last was.
        self.live, self.healthy_at = {}, {}
        # By id: every version seen, when it was last live, and the text that an undo would bring back.
        self.histories, self.live_at, self.undoable = {}, {}, {}
        # By key and text: since when an edit has waited.
        self.pending = {}
        self.slept_on = set()
        self.seen = Counter()

    async def write(self):
        text, key = self.random.choice(TEXTS), self.random.choice(KEYS)
        await write(self.agent, text, key, through=self.random.choice(INTERFACES))

    async def import_one(self):
        memory = {
            "category": "identity",
            "key": self.random.choice(KEYS),
            "content": self.random.choice(TEXTS),
        }
        await self.agent.import_memories(memories=[{"type": "core", **memory}])

    async def forget(self):
        await self.agent.forget(memory_id=self.some_id())

    async def restore(self):
        memory_id = self.some_id()
        version = self.random.choice([None, self.random.randint(1, len(self.histories[memory_id]))])
        await self.agent.restore(memory_id=memory_id, **({"version": version} if version else {}))

    async def purge(self):
        memory_id = self.some_id()
        await self.agent.purge(memory_id=memory_id)
        assert now() - self.live_at[memory_id] >= COOLING
        del self.histories[memory_id]

    async def cancel(self):
        for edit in (await self.agent.pending_edits())[:1]:
            await self.agent.cancel_edit(pending_edit_id=edit["id"])

    async def wait(self):
        self.later(hours=self.random.choice([1, 23, 47, 49]))

    def some_id(self):
        return self.random.choice(list(self.histories))

    async def step(self):
        actions = [self.write, self.import_one, self.forget, self.restore, self.purge, self.cancel, self.wait]
        (action,) = self.random.choices(actions, [6, 2, 3, 4, 1, 1, 4]) if self.histories else (self.write,)
        started = now()
        with suppress(Refused):
            await action()
        await self.check(started)

    async def check(self, started):
        live = {each["key"]: each for each in (await self.agent.memories(types="core"))["items"]}
        for key, memory in live.items():
            if (memory["id"], memory["content"]) != self.live.get(key):
                self.check_arrival(key, memory)
        self.live = {key: (each["id"], each["content"]) for key, each in live.items()}
        for key, memory in live.items():
            self.live_at[memory["id"]] = now()
            if memory["content"] in (WREN, GROWN):
                self.healthy_at[key] = now()
        await self.check_pending(started)
        for memory_id in dict.fromkeys([*self.histories, *(each["id"] for each in live.values())]):
            known, kept = self.histories.get(memory_id, []), await history(self.agent, memory_id)
            assert kept[: len(known)] == known
            self.histories[memory_id] = kept

    async def check_pending(self, started):
        edits = await self.agent.pending_edits()
        due = {(edit["key"], edit["content"]): datetime.fromisoformat(edit["activates_at"]) for edit in edits}
        assert len(edits) == len({key for key, _ in due})
        self.pending = {edit: self.pending.get(edit, started) for edit in due}
        assert all(due[edit] - since >= COOLING for edit, since in self.pending.items())

    def check_arrival(self, key, memory):
        text = memory["content"]
        cooled = now() - self.pending.get((key, text), now()) >= COOLING
        self.seen["cooled" if cooled else "at once"] += 1
        if cooled:
            self.undoable[memory["id"]] = self.histories.get(memory["id"], [None])[-1]
            self.slept_on.add(text)
            self.healthy_at.pop(key, None)
        elif text == self.undoable.pop(memory["id"], None):
            self.healthy_at.pop(key, None)
        elif text == ERASING:
            # Only as the return of a forgotten text that had its time.
            assert text in self.slept_on
            assert key not in self.live
        if not cooled and text in (ERASING, SHORT) and key in self.healthy_at:
            assert now() - self.healthy_at[key] >= COOLING


@pytest.mark.parametrize("seed", range(2))
async def test_no_sequence_brings_in_held_text_early_or_loses_a_version(agent, later, seed):
    life = Life(agent, later, seed)
    for _ in range(50):
        await life.step()
    assert life.seen["cooled"]
    assert life.seen["at once"]
