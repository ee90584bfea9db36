from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from app.core.errors import Forbidden
from app.core.operation import Operation
from app.core.viewer import Viewer


def say_message(result: Any, viewer: Viewer) -> str:
    return str(result.message)


@dataclass(frozen=True)
class Door:
    """One operation's way in over REST and over MCP."""

    operation: Operation[..., Any]
    # Such as "GET /memories/{memory_id}".
    rest: str | None = None
    # Such as "revell_forget", or "revell_history purge" for one action of a tool.
    mcp: str | None = None
    # The result as prose for a model: one text block, or several.
    say: Callable[[Any, Viewer], str | list[str]] = say_message
    # For a route that is not JSON in and JSON out: its own endpoint, and what differs in its OpenAPI entry.
    endpoint: Callable[[Request], Awaitable[Response]] | None = None
    openapi: dict[str, Any] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return (self.rest or "").partition(" ")[0]

    @property
    def path(self) -> str:
        return "/api/v1" + (self.rest or "").partition(" ")[2]

    @property
    def tool(self) -> str:
        return (self.mcp or "").partition(" ")[0]

    @property
    def action(self) -> str:
        return (self.mcp or "").partition(" ")[2]

    async def call(self, viewer: Viewer, arguments: Mapping[str, Any]) -> Any:
        return await self.operation.run(viewer, self.operation.regroup(without_tenant(viewer, arguments)))


def without_tenant(viewer: Viewer, arguments: Mapping[str, Any]) -> dict[str, Any]:
    flat = dict(arguments)
    tenant_id = flat.pop("tenant_id", None)
    if tenant_id is not None and str(tenant_id).lower() != str(viewer.account_id):
        raise Forbidden("tenant_id: is not this key's account. You can leave it out.")
    return flat
