"""The `/mcp` endpoint: streamable HTTP, stateless, with JSON replies."""

import json
from contextlib import AbstractAsyncContextManager
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from app.boot.guide import OVERVIEW, TOPICS
from app.core.inputs import printable
from app.tools.catalogue import TOOLS
from app.tools.paid_calls import paid
from app.web.authentication import current_viewer, has_key
from app.web.bodies import json_body
from app.web.problems import refusal_for

# Replies are always JSON, so a bare curl need not ask for it.
_ASSUMED_HEADERS = {b"accept": b"application/json, text/event-stream", b"content-type": b"application/json"}
_ARGUMENTS = "revell.arguments"

Context = ServerRequestContext[Any, Any]


def text_result(*blocks: str, is_error: bool = False) -> types.CallToolResult:
    # Text only: some hosts drop the text when there is structured content too.
    return types.CallToolResult(
        content=[types.TextContent(text=block) for block in blocks], is_error=is_error
    )


@paid
async def _call_tool(request: Request, params: types.CallToolRequestParams) -> types.CallToolResult:
    try:
        viewer = await current_viewer(request)
        door, arguments = TOOLS[params.name].choose(request.scope.get(_ARGUMENTS, {}))
        said = door.say(await door.call(viewer, arguments), viewer)
    except Exception as error:  # noqa: BLE001 - the SDK would send the exception's own message
        refusal = refusal_for(error)
        return text_result(f"{refusal.code}: {refusal}", is_error=True)
    return text_result(said) if isinstance(said, str) else text_result(*said)


async def _on_call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
    if params.name not in TOOLS:
        raise MCPError(types.INVALID_PARAMS, f"There is no tool named {printable(params.name)}.")
    assert context.request is not None
    return await _call_tool(context.request, params)


class McpEndpoint:
    def __init__(self) -> None:
        listings = {name: tool.listing() for name, tool in TOOLS.items()}

        async def list_tools(context: Context, params: object) -> types.ListToolsResult:
            return types.ListToolsResult(tools=list(listings.values()))

        server = Server(
            "revell",
            version=version("revell"),
            instructions=TOPICS[OVERVIEW].strip(),
            get_tool_input_schema=lambda name: listings[name].input_schema if name in listings else None,
            on_list_tools=list_tools,
            on_call_tool=_on_call_tool,
        )
        server.middleware.clear()  # no tracing
        self._sessions = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self.route = Route("/mcp", self, methods=["POST"])

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._sessions.run()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        if has_key(request):
            # A bad key, a flood or an outage gets its HTTP status. With no key, tools can still be listed.
            await current_viewer(request)
        message = _without_arguments(await json_body(request), scope)
        if params := _plain_tool_call(request, message):
            result = (await _call_tool(request, params)).model_dump(
                by_alias=True, exclude_none=True, exclude={"result_type"}
            )
            reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
            await Response(json.dumps(reply), media_type="application/json")(scope, receive, send)
        else:
            await self._pass_to_sdk(scope, json.dumps(message).encode(), receive, send)

    async def _pass_to_sdk(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        kept = [(name, value) for name, value in scope["headers"] if name not in _ASSUMED_HEADERS]
        scope["headers"] = [*kept, *_ASSUMED_HEADERS.items()]
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._sessions.handle_request(scope, replay, send)


def _without_arguments(message: dict[str, Any], scope: Scope) -> dict[str, Any]:
    """Arguments go round the SDK, whose errors would quote memory text and could not name a bad field."""
    params = message.get("params")
    if isinstance(params, dict) and isinstance(params.get("arguments"), dict):
        scope[_ARGUMENTS] = params["arguments"]
        return message | {"params": params | {"arguments": {}}}
    return message


def _plain_tool_call(request: Request, message: dict[str, Any]) -> types.CallToolRequestParams | None:
    """A sound call from a client of the handshake era. For each one the SDK would set up and tear down a
    whole session, which takes longer than storing a memory."""
    if (
        request.headers.get("mcp-protocol-version", HANDSHAKE_PROTOCOL_VERSIONS[0])
        not in HANDSHAKE_PROTOCOL_VERSIONS
    ):
        return None
    try:
        asked = types.JSONRPCRequest.model_validate(message)
        params = types.CallToolRequestParams.model_validate(asked.params)
    except ValidationError:
        return None
    return params if asked.method == "tools/call" and params.name in TOOLS else None
