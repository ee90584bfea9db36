"""Letta's agent files, `.af`: the current layout, and the older one with a single agent."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, model_validator

from app.db.kinds import Category, MemoryType
from app.transfer.entries import Keys, Note, Reading, checked, entries
from app.transfer.files import File, Place
from app.transfer.formats import ImportFormat
from app.transfer.readers.dates import AnyMoment
from app.transfer.readers.json_values import values

_CORE_LABELS = {"persona": Category.IDENTITY, "human": Category.RELATIONSHIP}
_EVENTS = ("login", "heartbeat", "system_alert", "system_message")


class _Shape(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, value: object) -> object:
        return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value


class _Block(_Shape):
    id: str = ""
    label: str = ""
    value: str = ""
    created_at: AnyMoment = None
    updated_at: AnyMoment = None


class _Part(_Shape):
    type: str = "text"
    text: str = ""


class _Function(_Shape):
    name: str = ""
    arguments: Any = None


class _Call(_Shape):
    function: _Function = _Function()


class _Message(_Shape):
    role: str = ""
    content: str | list[_Part] = ""
    tool_calls: list[_Call] = []
    created_at: AnyMoment = None

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content if part.type == "text")

    def passed_to(self, tool: str, argument: str) -> list[str]:
        calls = (call.function for call in self.tool_calls if call.function.name == tool)
        passed = (_fields(call.arguments).get(argument) for call in calls)
        return [text for text in passed if isinstance(text, str)]


class _Agent(_Shape):
    name: str = ""
    block_ids: list[str] = []
    core_memory: list[_Block] = []
    memory_blocks: list[_Block] = []
    messages: list[_Message] = []


class _Attachment(_Shape):
    file_name: str = ""
    content: str = ""


class _AgentFile(_Shape):
    agents: list[_Agent]
    blocks: list[_Block] = []
    files: list[_Attachment] = []
    created_at: AnyMoment = None


def read(file: File) -> Reading:
    place, keys = file.at(), Keys()
    for whole in _agent_files(file):
        for block, agent in _blocks(whole):
            yield from entries(
                place,
                ImportFormat.LETTA,
                block.value,
                occurred_at=block.updated_at or block.created_at,
                file_time=whole.created_at,
                **_address(block, agent, keys),
            )
        for agent in whole.agents:
            for message in agent.messages:
                yield from _dialogue(place, message)
        for attachment in whole.files:
            yield from entries(place, ImportFormat.LETTA, attachment.content, tags=[attachment.file_name])
        yield Note(place, "Tools, skills, settings and the descriptions of blocks are not memories.")


def _agent_files(file: File) -> Iterator[_AgentFile]:
    for place, value in values(file):
        if isinstance(value, str):
            # Some are saved as a JSON string that holds the JSON.
            inner = File.of_text(file.name, value)
            yield from _agent_files(inner)
        elif isinstance(value, dict) and "core_memory" in value:
            yield checked(_AgentFile, {"agents": [value], "created_at": value.get("created_at")}, place)
        else:
            yield checked(_AgentFile, value, place)


def _blocks(whole: _AgentFile) -> Iterator[tuple[_Block, _Agent | None]]:
    owners = {block_id: agent for agent in reversed(whole.agents) for block_id in agent.block_ids}
    yield from ((block, owners.get(block.id)) for block in whole.blocks)
    yield from ((block, agent) for agent in whole.agents for block in agent.core_memory + agent.memory_blocks)


def _address(block: _Block, agent: _Agent | None, keys: Keys) -> dict[str, Any]:
    category = _CORE_LABELS.get(block.label.lower().removeprefix("system/"))
    if not (agent and category):
        return {"subject": block.label}
    # Every agent has a `persona`, and a second agent's must not replace the first one's.
    key = keys.make(f"{block.label} ({agent.name})" if agent.name else block.label)
    return {"type": MemoryType.CORE, "category": category, "key": key}


def _dialogue(place: Place, message: _Message) -> Reading:
    if not (texts := [(text, tag) for text, tag in _texts(message) if text.strip()]):
        yield Note(place, "System messages, events, tool calls and their results are not dialogue.")
    for text, tag in texts:
        kind = MemoryType.SEMANTIC if tag == "archival" else MemoryType.EPISODIC
        yield from entries(
            place, ImportFormat.LETTA, text, type=kind, tags=[tag], occurred_at=message.created_at
        )


def _texts(message: _Message) -> Iterator[tuple[str, str]]:
    if message.role == "user":
        packed = _fields(message.text)
        if packed.get("type") == "user_message":
            yield str(packed.get("message") or ""), "user"
        elif packed.get("type") not in _EVENTS:
            yield message.text, "user"
    elif message.role == "assistant":
        spoken = message.passed_to("send_message", "message")
        yield message.text, "thought" if spoken else "assistant"
        yield from ((text, "assistant") for text in spoken)
        # An agent file leaves archival memory out, so these calls are all that remains of it.
        yield from ((text, "archival") for text in message.passed_to("archival_memory_insert", "content"))


def _fields(value: object) -> dict[str, Any]:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value, strict=False)
    return value if isinstance(value, dict) else {}
