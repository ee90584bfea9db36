from datetime import date, timedelta
from typing import Annotated
from uuid import UUID

from app.core.clock import now
from app.core.inputs import about, bounds
from app.core.operation import ANYONE, operation
from app.core.viewer import Viewer
from app.core.views import View
from app.db.kinds import MemoryType
from app.db.models.memories import Tally
from app.db.sql import rows


class Counts(View):
    """How many live memories there are of each type."""

    core: int
    """Core memories."""
    axiom: int
    """Axioms."""
    promise: int
    """Promises waiting for the next boot."""
    working: int
    """Working memories."""
    episodic: int
    """Episodes."""
    semantic: int
    """Facts."""
    total: int
    """All of them."""


class ActivityDay(View):
    """One day's new memories."""

    day: date
    """The day, in UTC."""
    count: int
    """How many of the memories made that day are live."""


async def count_memories(account_id: UUID) -> Counts:
    found = await rows(
        "SELECT type, sum(live)::bigint AS live FROM tally WHERE account_id = $1 GROUP BY 1", account_id
    )
    live = dict.fromkeys(MemoryType, 0) | {MemoryType(row["type"]): row["live"] for row in found}
    return Counts(**{kind.value: count for kind, count in live.items()}, total=sum(live.values()))


@operation(by=ANYONE, read_only=True)
async def activity(
    viewer: Viewer, *, days: Annotated[int, *bounds(1, 366), about("How many days, ending today.")] = 30
) -> list[ActivityDay]:
    """How many memories were made on each recent day, oldest first."""
    today = now().date()
    made = {today - timedelta(days=back): 0 for back in reversed(range(days))}
    for cell in await Tally.filter(account_id=viewer.account_id, day__range=(min(made), today)):
        made[cell.day] += cell.live
    return [ActivityDay(day=day, count=count) for day, count in made.items()]
