"""A local EVM with a test token, an x402 facilitator and a faucet, served on loopback."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

import uvicorn
import vyper
from eth_account import Account
from eth_typing import Address
from eth_utils.address import to_canonical_address, to_checksum_address
from eth_utils.crypto import keccak
from hexbytes import HexBytes
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from x402.mechanisms.evm.exact.facilitator import ExactEvmScheme
from x402.mechanisms.evm.signers import FacilitatorWeb3Signer
from x402.schemas import PaymentPayload, PaymentRequirements, SupportedKind, SupportedResponse

from payments.chain import calldata
from payments.devchain.evm import CHAIN_ID, Evm
from payments.devchain.node import GWEI, Node
from payments.money import DOLLAR

NETWORK = f"eip155:{CHAIN_ID}"
TOKEN = to_checksum_address("0x" + "7e57" * 10)
ETHER = 10**18
FAUCET_TOKENS = 10 * DOLLAR
BLOCK_SECONDS = 1

# Public keys for a chain with nothing to steal. They stay the same, so printed settings survive a restart.
FAUCET, FACILITATOR, RELAYER, OPERATOR, AGENT = (
    Account.from_key(keccak(text=f"revell devchain {role}"))
    for role in ("faucet", "facilitator", "relayer", "operator", "agent")
)


def _genesis() -> dict[Address, Any]:
    source = files(__package__).joinpath("token.vy").read_text()
    code = HexBytes(vyper.compile_code(source, output_formats=["bytecode_runtime"])["bytecode_runtime"])
    rich = {"balance": 10**6 * ETHER, "nonce": 0, "code": b"", "storage": {}}
    accounts = {to_canonical_address(each.address): rich for each in (FAUCET, FACILITATOR, RELAYER)}
    return accounts | {to_canonical_address(TOKEN): rich | {"balance": 0, "code": bytes(code)}}


class DevChain:
    def __init__(self, url: str) -> None:
        self.url = url
        self._evm = Evm(_genesis())
        self._node = Node(self._evm)
        self._settling = asyncio.Lock()
        self.fund(AGENT.address)

    def settings(self) -> dict[str, str]:
        return {
            "REVELL_PAY_TO": OPERATOR.address,
            "REVELL_NETWORK": NETWORK,
            "REVELL_RPC_URL": self.url,
            "REVELL_FACILITATOR_URL": f"{self.url}/facilitator",
            "REVELL_ASSET": TOKEN,
        }

    def fund(self, address: str, tokens: int = FAUCET_TOKENS, wei: int = ETHER) -> None:
        if tokens:
            self._send({"to": TOKEN, "data": calldata("mint(address,uint256)", address, tokens)})
        if wei:
            self._send({"to": address, "value": wei})

    def _send(self, call: dict[str, Any]) -> None:
        nonce = self._evm.at(None).state.get_nonce(to_canonical_address(FAUCET.address))
        whole = call | {"nonce": nonce, "gas": 100_000, "gasPrice": 2 * GWEI, "chainId": CHAIN_ID}
        self._node.send_raw(FAUCET.sign_transaction(whole).raw_transaction)

    async def _rpc(self, request: Request) -> Response:
        asked = await request.json()
        answer = self._node.answer
        return JSONResponse([answer(each) for each in asked] if isinstance(asked, list) else answer(asked))

    async def _faucet(self, request: Request) -> Response:
        asked = await request.json()
        address, tokens = to_checksum_address(asked["address"]), int(asked.get("amount", FAUCET_TOKENS))
        self.fund(address, tokens, int(asked.get("wei", ETHER)))
        return JSONResponse({"address": address, "amount": str(tokens), "asset": TOKEN})

    async def _supported(self, request: Request) -> Response:
        kinds = [SupportedKind(x402_version=2, scheme="exact", network=NETWORK)]
        supported = SupportedResponse(kinds=kinds, signers={"eip155:*": [FACILITATOR.address]})
        return JSONResponse(supported.model_dump(exclude_none=True))

    async def _facilitate(self, request: Request) -> Response:
        asked = await request.json()
        payload = PaymentPayload.model_validate(asked["paymentPayload"])
        wanted = PaymentRequirements.model_validate(asked["paymentRequirements"])
        # The SDK's signer counts nonces itself and never takes one back, so each call gets a new one.
        signer = FacilitatorWeb3Signer(FACILITATOR.key.hex(), self.url, confirmation_timeout_seconds=2)
        scheme = ExactEvmScheme(signer)
        act: Callable[..., Any] = scheme.settle if request.url.path.endswith("settle") else scheme.verify
        async with self._settling:
            result = await run_in_threadpool(act, payload, wanted)
        return JSONResponse(result.model_dump(exclude_none=True))

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(BLOCK_SECONDS)
            if self._evm.automine:
                self._evm.mine()

    def serve(self, listener: socket.socket) -> None:
        @asynccontextmanager
        async def lifespan(app: Starlette) -> AsyncIterator[None]:
            clock = asyncio.create_task(self._keep_time())
            yield
            clock.cancel()

        routes = [
            Route("/", self._rpc, methods=["POST"]),
            Route("/faucet", self._faucet, methods=["POST"]),
            Route("/facilitator/supported", self._supported),
            Route("/facilitator/verify", self._facilitate, methods=["POST"]),
            Route("/facilitator/settle", self._facilitate, methods=["POST"]),
        ]
        mistakes = (ValueError, KeyError, TypeError, AttributeError, ClientDisconnect)
        handlers: Any = dict.fromkeys(mistakes, _bad_request)
        app = Starlette(routes=routes, lifespan=lifespan, exception_handlers=handlers)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _bad_request(request: Request, error: Exception) -> Response:
    return JSONResponse({"error": repr(error)}, 400)
