"""The `/graphql` endpoint, following the GraphQL over HTTP specification."""

from inspect import isawaitable
from typing import Any

import orjson
from graphql import ExecutionResult, GraphQLError, execute
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from strawberry.execution import optimized_is_awaitable

from app.core.errors import InvalidInput, MethodNotAllowed, RateLimited, Refusal, Unauthenticated, Unavailable
from app.db.connection import OUTAGES
from app.web.authentication import current_viewer
from app.web.problems import headers_for, refusal_for
from schema.context import Context
from schema.documents import BadDocument
from schema.errors import refusal_error, request_error
from schema.executor import ProjectingExecutor
from schema.pricing import pay_for
from schema.requests import GraphQLRequest, read_request
from schema.root import executable

GRAPHQL_JSON = "application/graphql-response+json"
ERRORS_MAX = 50
# A client must be able to see these from the status alone, to know that it should come back.
_WHOLE_REQUEST = (Unavailable, RateLimited)


async def endpoint(request: Request) -> Response:
    media_type = GRAPHQL_JSON if GRAPHQL_JSON in request.headers.get("accept", "") else "application/json"

    def reply(body: dict[str, Any], status: int = 200, headers: dict[str, str] | None = None) -> Response:
        return Response(orjson.dumps(body), status, headers, f"{media_type}; charset=utf-8")

    try:
        context = await _context(request)
        body, refusal = _outcome(await _execute(await read_request(request), context), context)
    except BadDocument as bad:
        errors = [request_error(error, bad.code) for error in bad.errors]
        # Older clients read the errors only from a 200.
        return reply({"errors": errors}, 400 if media_type == GRAPHQL_JSON else 200)
    except (Refusal, *OUTAGES) as error:
        refusal = refusal_for(error)
        body = {"errors": [refusal_error(refusal)]}
    if refusal is None:
        return reply(body)
    allow = {"Allow": "POST"} if isinstance(refusal, MethodNotAllowed) else {}
    return reply(body, refusal.status, headers_for(refusal) | allow)


async def _context(request: Request) -> Context:
    host = request.client.host if request.client else ""
    try:
        return Context(await current_viewer(request), host)
    except Unauthenticated as refusal:
        return Context(refusal, host)


async def _execute(asked: GraphQLRequest, context: Context) -> ExecutionResult:
    await pay_for(asked, context)
    result = execute(
        executable,
        asked.document,
        context_value=context,
        variable_values=asked.variables,
        operation_name=asked.operation_name,
        max_coercion_errors=10,
        executor_class=ProjectingExecutor,
        is_awaitable=optimized_is_awaitable,  # type: ignore[arg-type]
    )
    return await result if isawaitable(result) else result


def _outcome(result: ExecutionResult, context: Context) -> tuple[dict[str, Any], Refusal | None]:
    """The reply's body, and the refusal that sets its status if nothing could be done."""
    body: dict[str, Any] = {"data": result.data}
    if context.notices:
        body["extensions"] = {"notices": context.notices}
    if not result.errors:
        return body, None
    if result.data is None and not result.errors[0].path:
        raise BadDocument(InvalidInput.code, *result.errors)
    refused = [(_refusal(error), error) for error in result.errors[:ERRORS_MAX]]
    body["errors"] = [refusal_error(*each) for each in refused]
    nothing_done = all(value is None for value in (result.data or {}).values())
    return body, next(
        (each for each, _ in refused if nothing_done and isinstance(each, _WHOLE_REQUEST)), None
    )


def _refusal(error: GraphQLError) -> Refusal:
    cause = error.original_error or error
    if isinstance(cause, GraphQLError):
        # Such as a null variable where the argument needs a value.
        cause = InvalidInput(request_error(cause, InvalidInput.code)["message"])
    return refusal_for(cause)


routes = [Route("/graphql", endpoint, methods=["GET", "POST"])]
