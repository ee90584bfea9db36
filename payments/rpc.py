"""A web3 connection whose every failure is `ChainUnavailable`."""

from collections.abc import Awaitable
from typing import Any, TypeVar, cast

import httpx
import structlog
from pydantic import TypeAdapter
from web3 import AsyncWeb3
from web3.exceptions import ContractLogicError, TransactionNotFound, Web3Exception
from web3.middleware import ExtraDataToPOAMiddleware
from web3.providers.async_base import AsyncJSONBaseProvider
from web3.types import RPCEndpoint, RPCResponse

from payments.errors import ChainUnavailable

T = TypeVar("T")

RPC_SECONDS = 5
_OBJECT = TypeAdapter(dict[str, Any])

log = structlog.get_logger()


class Provider(AsyncJSONBaseProvider):
    """web3's own provider opens a connection for each call, and puts the URL, API key and all, in errors."""

    # Otherwise a contract wallet could have us fetch any URL it likes.
    global_ccip_read_enabled = False

    def __init__(self, http: httpx.AsyncClient, url: str) -> None:
        super().__init__()
        self._http, self._url = http, url

    async def make_request(self, method: RPCEndpoint, params: Any) -> RPCResponse:
        try:
            reply = await self._http.post(
                self._url,
                content=self.encode_rpc_request(method, params),
                headers={"content-type": "application/json"},
                timeout=RPC_SECONDS,
            )
            return cast(RPCResponse, _OBJECT.validate_json(reply.content))
        except (httpx.HTTPError, ValueError) as error:
            log.warning("rpc_unreachable", method=method, cause=type(error).__name__)
            raise ChainUnavailable from None


def connect(http: httpx.AsyncClient, url: str) -> "AsyncWeb3[Provider]":
    return AsyncWeb3(Provider(http, url), middleware=[ExtraDataToPOAMiddleware])


async def answer(call: Awaitable[T]) -> T:
    """A revert or an unknown transaction is an answer. Any other error says nothing about the chain."""
    try:
        return await call
    except (ContractLogicError, TransactionNotFound):
        raise
    except Web3Exception as error:
        log.warning("rpc_failed", cause=str(error)[:300])
        raise ChainUnavailable from None
