"""x402's MCP transport: the challenge in an error result, the payment and the receipt in `_meta`."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from mcp import types
from starlette.requests import Request

from app.core.errors import Refusal
from app.core.metering import PaymentTrouble
from app.web.paywall import paywall
from app.web.problems import refusal_for
from payments.till import Till, attending

PAYMENT = "x402/payment"
RECEIPT = "x402/payment-response"
HOW_TO_PAY = (
    "If your host cannot pay x402 challenges, run `revell pay` in a shell that has REVELL_URL, "
    "REVELL_API_KEY and your wallet's key in REVELL_WALLET_KEY. Then call the tool again."
)

Call = Callable[[Request, types.CallToolRequestParams], Awaitable[types.CallToolResult]]


def paid(call: Call) -> Call:
    async def with_till(request: Request, params: types.CallToolRequestParams) -> types.CallToolResult:
        offered = (params.meta or {}).get(PAYMENT)
        till = paywall.till(request.scope, offered, f"mcp://tool/{params.name}")
        if till is None:
            return await call(request, params)
        try:
            async with attending(till):
                return await _settled(await call(request, params), till)
        except Exception as error:  # noqa: BLE001 - the SDK would send the exception's own message
            return _refused(refusal_for(error))

    return with_till


def _refused(refusal: Refusal, challenge: dict[str, Any] | None = None) -> types.CallToolResult:
    said = f"{refusal.code}: {refusal}"
    blocks = [json.dumps(challenge), f"{said} {HOW_TO_PAY}"] if challenge else [said]
    content: list[types.ContentBlock] = [types.TextContent(text=block) for block in blocks]
    return types.CallToolResult(content=content, structured_content=challenge, is_error=True)


async def _settled(result: types.CallToolResult, till: Till) -> types.CallToolResult:
    if turnaway := await till.turnaway():
        result = _refused(PaymentTrouble(turnaway.error, turnaway.message), turnaway.challenge)
    if receipt := await till.receipt():
        result.meta = {RECEIPT: receipt}
    return result
