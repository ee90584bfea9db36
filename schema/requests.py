"""Reading a GraphQL request from HTTP."""

from dataclasses import dataclass
from typing import Any

from graphql import DocumentNode, OperationType, get_operation_ast
from starlette.requests import Request

from app.core.errors import InvalidInput, MethodNotAllowed, UnsupportedMediaType
from app.web.bodies import json_body, parse_object
from schema.documents import checked_document

_PARAMETERS = {
    "query": (str, "a string"),
    "operationName": (str | None, "a string or null"),
    "variables": (dict | None, "an object or null"),
    "extensions": (dict | None, "an object or null"),
}


@dataclass(frozen=True)
class GraphQLRequest:
    document: DocumentNode
    operation_name: str | None
    variables: dict[str, Any] | None


async def read_request(request: Request) -> GraphQLRequest:
    """Raises a refusal for a malformed request, and `BadDocument` for one that cannot run."""
    given = await _posted(request) if request.method == "POST" else _from_query_string(request)
    for name, (kind, expected) in _PARAMETERS.items():
        if not isinstance(given.get(name), kind):
            raise InvalidInput(f"{name}: must be {expected}.")
    document, wanted = await checked_document(given["query"]), given.get("operationName") or None
    if request.method != "POST":
        chosen = get_operation_ast(document, wanted)
        if chosen and chosen.operation is not OperationType.QUERY:
            raise MethodNotAllowed("Send mutations with POST.")
    return GraphQLRequest(document, wanted, given.get("variables"))


async def _posted(request: Request) -> dict[str, Any]:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise UnsupportedMediaType("Send the header `Content-Type: application/json`.")
    return await json_body(request)


def _from_query_string(request: Request) -> dict[str, Any]:
    given: dict[str, Any] = dict(request.query_params)
    for name in ("variables", "extensions"):
        text = given.get(name)
        given[name] = None if text in (None, "", "null") else parse_object(text or "", name)
    return given
