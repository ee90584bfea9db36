"""One call of `revell hook HOST [--state FOLDER] [--part N/M]`.

Every host's event has the shape of Claude Code's; the Hermes and OpenClaw plugins build theirs to match.
"""

from itertools import pairwise
from pathlib import Path

from app.cli.hosts.client import Client
from app.cli.hosts.connection import Connection
from app.cli.hosts.conversation import Conversation
from app.cli.hosts.places import state_folder

SERVER_SECONDS = 1.3


class Event:
    def __init__(self, arguments: list[str], fields: dict[str, object]) -> None:
        # Not argparse: it exits with 2 on a flag it does not know, and hosts take 2 as "block the prompt".
        self.options = dict(pairwise(arguments))
        self.host = arguments[0]
        self.fields = fields
        self.name = self.text("hook_event_name")
        self.is_subagent = self.name == "SubagentStart" or bool(self.text("agent_id"))
        if "--state" in self.options:
            self.state = Path(self.options["--state"])
            connection = Connection.installed_in(self.state)
        else:
            self.state = state_folder(self.host)
            connection = Connection.from_environment(Connection.saved_in(self.state))
        self.client = Client(connection, SERVER_SECONDS)
        self.conversation = Conversation(self.state, self.text("session_id") + self.text("agent_id"))

    def text(self, field: str) -> str:
        value = self.fields.get(field)
        return value if isinstance(value, str) else ""
