"""`revell hook HOST`: read a host's event, print what the model should see, and always exit with 0."""

import json
import os
import sys
import threading

from app.cli.hosts.client import json_object
from app.cli.hosts.event import Event, seconds_to_wait
from app.cli.hosts.places import HOMES

_USAGE = f"Usage: revell hook {{{'|'.join(HOMES)}}}, with the host's event as JSON on standard input."


def run(arguments: list[str]) -> None:
    # In a thread, neither an exception nor an input that never ends can decide how or when this exits.
    worker = threading.Thread(target=_answer, args=[arguments], daemon=True)
    worker.start()
    worker.join(seconds_to_wait() + 0.4)
    os._exit(0)


def _answer(arguments: list[str]) -> None:
    fields = json_object(sys.stdin.buffer.read()) if arguments and arguments[0] in HOMES else None
    if fields is None:
        print(_USAGE, file=sys.stderr, flush=True)
        return
    event = Event(arguments, fields)
    if context := _context_for(event):
        # Codex rejects any other key.
        output = {"hookSpecificOutput": {"hookEventName": event.name, "additionalContext": context}}
        print(json.dumps(output), flush=True)


def _context_for(event: Event) -> str:
    if event.name in ("SessionStart", "SubagentStart"):
        from app.cli.hosts.waking import boot_for

        return boot_for(event)
    from app.cli.hosts.screening import notes_on_prompt, notes_on_tool_result

    if event.name == "UserPromptSubmit":
        return notes_on_prompt(event)
    return notes_on_tool_result(event) if event.name == "PostToolUse" else ""
