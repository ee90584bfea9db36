"""Which server a host talks to, and as which agent."""

import json
import os
from pathlib import Path

from app.cli.hosts.places import replace_file

DEFAULT_URL = "http://127.0.0.1:8402"
_FILE = "connection.json"


class Connection:
    def __init__(self, url: str, key: str) -> None:
        self.url = url.strip().rstrip("/")
        self.key = key.strip()

    @classmethod
    def from_environment(cls, fallback: "Connection | None" = None) -> "Connection":
        fallback = fallback or cls(DEFAULT_URL, "")
        return cls(
            os.environ.get("REVELL_URL") or fallback.url, os.environ.get("REVELL_API_KEY") or fallback.key
        )

    @classmethod
    def saved_in(cls, state: Path) -> "Connection | None":
        try:
            return cls(**json.loads((state / _FILE).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    @classmethod
    def installed_in(cls, state: Path) -> "Connection":
        """The environment may move an installed agent's server, but a shell that exports another agent's
        key must not give this host that agent's memories."""
        saved, exported = cls.saved_in(state), cls.from_environment()
        if saved is None:
            return exported
        return cls.from_environment(saved) if exported.key == saved.key else saved

    def save_in(self, state: Path) -> None:
        replace_file(state / _FILE, json.dumps({"url": self.url, "key": self.key}).encode())
