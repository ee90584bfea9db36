"""Two ways to get an authorization onto the chain. Neither is believed about the result."""

import asyncio
import re
from typing import Protocol

import httpx
from eth_account import Account
from eth_utils.address import to_checksum_address
from hexbytes import HexBytes
from web3.exceptions import Web3Exception, Web3RPCError
from web3.types import TxParams, Wei
from x402.http import FacilitatorConfig, HTTPFacilitatorClient
from x402.mechanisms.evm.types import ExactEIP3009Payload
from x402.schemas import PaymentPayload

from payments import terms
from payments.chain import GAS_MAX, Chain, calldata
from payments.errors import NotSubmitted
from payments.models import Payment

NONCE_TRIES = 4
_TRANSFER = "transferWithAuthorization(address,address,uint256,uint256,uint256,bytes32,{})"


class Submitter(Protocol):
    async def submit(self, payment: Payment) -> str:
        """Return the transaction's hash, or raise `NotSubmitted`."""


class Facilitator:
    def __init__(self, chain: Chain, http: httpx.AsyncClient, url: str) -> None:
        self._chain = chain
        self._client = HTTPFacilitatorClient(FacilitatorConfig(url=url, http_client=http))

    async def submit(self, payment: Payment) -> str:
        wanted = await terms.requirements(self._chain, payment.amount)
        wanted.pay_to = payment.pay_to
        signed = ExactEIP3009Payload(terms.authorization_of(payment), HexBytes(payment.signature).to_0x_hex())
        try:
            reply = await self._client.settle(
                PaymentPayload(payload=signed.to_dict(), accepted=wanted), wanted
            )
        except httpx.HTTPError as error:
            raise NotSubmitted(f"the facilitator did not answer ({type(error).__name__})") from None
        except ValueError as error:
            raise NotSubmitted(str(error)) from None
        if not re.fullmatch(r"0x[0-9a-fA-F]{64}", reply.transaction):
            raise NotSubmitted(f"the facilitator sent no transaction ({reply.error_reason})")
        return reply.transaction


class Relayer:
    """Sends from the operator's own key. The node is asked for each nonce, so a failed send leaves no gap."""

    def __init__(self, chain: Chain, key: str) -> None:
        self._chain = chain
        self._account = Account.from_key(key)
        self._turn = asyncio.Lock()

    async def submit(self, payment: Payment) -> str:
        call = TxParams(to=to_checksum_address(payment.asset), data=transfer_call(payment), gas=GAS_MAX)
        try:
            async with self._turn:
                return await self._send(call)
        except Web3Exception as error:
            raise NotSubmitted(f"the relayer {self._account.address} could not send: {error}") from None

    async def _send(self, call: TxParams, tries: int = NONCE_TRIES) -> str:
        eth = self._chain.eth
        # A transfer that would revert costs gas all the same.
        await eth.call(call, "pending", ccip_read_enabled=False)
        nonce = await eth.get_transaction_count(self._account.address, "pending")
        tip = await eth.max_priority_fee
        fees = TxParams(maxPriorityFeePerGas=tip, maxFeePerGas=Wei(2 * await eth.gas_price + tip))
        signed = self._account.sign_transaction(
            {**call, **fees, "nonce": nonce, "chainId": self._chain.settings.chain_id}
        )
        try:
            return (await eth.send_raw_transaction(signed.raw_transaction)).to_0x_hex()
        except Web3RPCError:
            # Another worker shares the key, and may have taken this nonce first.
            if tries > 1 and await eth.get_transaction_count(self._account.address, "pending") > nonce:
                return await self._send(call, tries - 1)
            raise


def transfer_call(payment: Payment) -> bytes:
    signature = bytes(HexBytes(payment.signature))
    window = payment.valid_after, payment.valid_before
    transfer = payment.payer, payment.pay_to, payment.amount, *window, HexBytes(payment.nonce)
    # Every EIP-3009 token takes (v, r, s); only newer ones take a contract wallet's free-form bytes.
    if len(signature) == 65:
        v, r, s = signature[64], signature[:32], signature[32:64]
        return calldata(_TRANSFER.format("uint8,bytes32,bytes32"), *transfer, v, r, s)
    return calldata(_TRANSFER.format("bytes"), *transfer, signature)
