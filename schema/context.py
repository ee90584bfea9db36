from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import strawberry
from strawberry.dataloader import DataLoader

from app.core.errors import OverLimit, Refusal
from app.core.viewer import Viewer

REPLY_CHARS_MAX = 16_000_000


@dataclass
class Context:
    # A missing or bad key refuses only the fields that need one.
    caller: Viewer | Refusal
    # Whom to count a field that needs no key against.
    client_host: str = ""
    notices: list[str] = field(default_factory=list)
    loaders: dict[Hashable, DataLoader[Any, Any]] = field(default_factory=dict)
    reply_chars: int = 0

    @property
    def viewer(self) -> Viewer:
        if isinstance(self.caller, Refusal):
            raise self.caller
        return self.caller

    def count_text(self, chars: int) -> None:
        """Aliases and nested lists multiply, so a small document could otherwise ask for gigabytes."""
        self.reply_chars += chars
        if self.reply_chars > REPLY_CHARS_MAX:
            raise OverLimit(
                f"A reply holds at most {REPLY_CHARS_MAX:,} characters of text. Ask for fewer rows."
            )


Info = strawberry.Info[Context, None]
