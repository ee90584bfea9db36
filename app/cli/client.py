"""How a command calls a running server."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from app.cli.database import fail
from app.cli.hosts.connection import Connection

if TYPE_CHECKING:
    import httpx

WAIT_SECONDS = 60


@contextmanager
def server(*, keyed: bool = True) -> "Iterator[httpx.Client]":
    """A client for REVELL_URL that sends REVELL_API_KEY. A server that cannot be reached ends the command."""
    import httpx

    connection = Connection.from_environment()
    url, key = connection.url, connection.key
    if keyed and not (key and key.isascii() and key.isprintable()):
        fail("Set REVELL_API_KEY to your key. `revell account create NAME` makes an account and its keys.")
    headers = {"Authorization": f"Bearer {key}"} if keyed else {}
    try:
        with httpx.Client(base_url=url, headers=headers, timeout=WAIT_SECONDS) as client:
            yield client
    except (httpx.TransportError, httpx.InvalidURL) as error:
        fail(f"Cannot reach Revell at {url} ({error}). Start it with `revell serve`, or set REVELL_URL.")


def check(response: "httpx.Response") -> None:
    """End the command with the server's own explanation if it refused."""
    if response.is_success:
        return
    response.read()
    if response.headers.get("content-type") != "application/problem+json":
        fail(f"{response.url} answered {response.status_code}. Is REVELL_URL a Revell server?")
    problem = response.json()
    fail(f"{problem['code']}: {problem['detail']}")


def call(method: str, path: str, **arguments: Any) -> Any:
    import json

    with server() as client:
        # The standard encoder escapes what is not UTF-8, so the server can name the argument that holds it.
        response = client.request(method, f"/api/v1{path}", content=json.dumps(arguments))
    check(response)
    return response.json()
