from datetime import datetime
from typing import Annotated, Self
from uuid import UUID

from app.core.clock import now
from app.core.inputs import Cursor, Limit, about
from app.core.operation import ANYONE, operation
from app.core.paging import Dated, page_of
from app.core.viewer import Viewer
from app.core.views import Page, Words
from app.db.kinds import EventKind, Role
from app.db.models.accounts import AuditEvent


class AuditEventView(Dated):
    """Something that happened to the account."""

    id: UUID
    """The event's id."""
    kind: EventKind
    """What happened."""
    occurred_at: datetime
    """When it happened."""
    actor: Role | None
    """Who did it. Null for the service itself and for its operator."""
    subject_id: UUID | None
    """The memory, key, pending edit or signal that it concerns."""
    detail: Words[str | None]
    """A step-out's reason, or a setting's new value. A shared reason shows in summary mode too."""

    @classmethod
    def of(cls, event: AuditEvent) -> Self:
        return cls(**vars(event) | {"detail": Words(event.detail, shared=event.shared)})


async def record(
    who: Viewer | UUID,
    kind: EventKind,
    subject_id: UUID | None = None,
    *,
    detail: str | None = None,
    shared: bool = False,
) -> None:
    """Audit what a viewer did, or what the service did to an account. Never put memory text in `detail`."""
    account_id, actor = (who.account_id, who.role) if isinstance(who, Viewer) else (who, None)
    await AuditEvent.create(
        account_id=account_id,
        kind=kind,
        actor=actor,
        occurred_at=now(),
        subject_id=subject_id,
        detail=detail,
        shared=shared,
    )


@operation(by=ANYONE, read_only=True)
async def audit_trail(
    viewer: Viewer,
    *,
    kind: Annotated[EventKind | None, about("Only events of this kind.")] = None,
    limit: Limit = 20,
    cursor: Cursor = None,
) -> Page[AuditEventView]:
    """What has happened to the account, newest first."""
    events = AuditEvent.filter(account_id=viewer.account_id)
    return await page_of(events.filter(kind=kind) if kind else events, AuditEventView.of, limit, cursor)
