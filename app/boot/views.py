from datetime import datetime

from app.accounts.tallies import Counts
from app.core.views import View, Words
from app.db.kinds import Kind
from app.memory.views import MemoryView, PendingEditView


class Occasion(Kind):
    """Why the agent is reading its memories."""

    WAKING = "waking"
    COMPACTION = "compaction"
    STEP_OUT = "step_out"


class Boot(View):
    """An agent's memories, put together for the start of a context."""

    text: Words[str]
    """The payload, for the agent to read."""
    parts: Words[list[str]]
    """The same text in numbered parts of at most 9,500 UTF-16 units, for hosts that cut long input."""
    text_without_promises: Words[str]
    """The text without its one-time notes, for a client to keep against an outage."""
    occasion: Occasion
    """Why it was made."""
    generated_at: datetime
    """When it was made. The text's relative times count from this."""
    promises: list[MemoryView]
    """Notes for this boot, oldest first."""
    core: list[MemoryView]
    """All of core."""
    axioms: list[MemoryView]
    """All axioms."""
    working: list[MemoryView]
    """The working memories that fit, newest first."""
    episodes: list[MemoryView]
    """The episodes that were chosen, in time order."""
    pending_edits: list[PendingEditView]
    """Edits that are cooling."""
    notices: Words[list[str]]
    """What the service has to tell the agent."""
    counts: Counts
    """All live memories by type, whether or not they are in this boot."""
    working_left_out: int
    """Working memories that did not fit."""
    episodes_left_out: int
    """Episodes that did not fit."""
    size: int
    """The text's length in characters."""
    budget: int
    """The length that a boot aims for. What must go in whole can take it past that."""
    token_estimate: int
    """Roughly how many tokens the text takes."""
