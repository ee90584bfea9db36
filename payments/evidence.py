"""The only ground for crediting a payment, or for giving up on one: the token's confirmed logs."""

from dataclasses import dataclass
from itertools import pairwise

from eth_typing import HexStr
from eth_utils.address import to_checksum_address
from eth_utils.crypto import keccak
from hexbytes import HexBytes
from web3.exceptions import TransactionNotFound
from web3.types import FilterParams, LogReceipt

from payments.chain import Block, Chain
from payments.errors import ChainUnavailable
from payments.models import Payment, Status
from payments.rpc import answer

USED = HexBytes(keccak(text="AuthorizationUsed(address,bytes32)"))
CANCELLED = HexBytes(keccak(text="AuthorizationCanceled(address,bytes32)"))
TRANSFER = HexBytes(keccak(text="Transfer(address,address,uint256)"))


@dataclass(frozen=True)
class Outcome:
    status: Status
    transaction: str | None = None


def _topic(address: str) -> HexBytes:
    return HexBytes(HexBytes(address).rjust(32, b"\0"))


async def find_use(payment: Payment, chain: Chain, through: int) -> Outcome | None:
    """How the authorization's nonce was spent, if the logs up to that block show it."""
    step = chain.settings.log_blocks
    for first in range(payment.first_block, through + 1, step):
        query = FilterParams(
            address=to_checksum_address(payment.asset),
            fromBlock=first,
            toBlock=min(first + step - 1, through),
            topics=[
                [USED.to_0x_hex(), CANCELLED.to_0x_hex()],
                HexStr(_topic(payment.payer).to_0x_hex()),
                HexStr(payment.nonce),
            ],
        )
        for use in await answer(chain.eth.get_logs(query)):
            paid = use["topics"][0] == USED and await _paid_us(payment, chain, use)
            return Outcome(Status.CREDITED if paid else Status.VOID, use["transactionHash"].to_0x_hex())
    return None


async def outcome_of(payment: Payment, chain: Chain, confirmed: Block) -> Outcome:
    # The token's state proves no payment, but a node that lags answers with no logs and no error.
    # So a spent nonce stays pending until the logs explain it, and only an unspent one can expire.
    if await chain.is_spent(payment.payer, payment.nonce, confirmed.number):
        return await find_use(payment, chain, confirmed.number) or Outcome(Status.PENDING)
    if confirmed.timestamp <= payment.valid_before:
        return Outcome(Status.PENDING)
    through = await _soon_after_expiry(payment, chain, confirmed.number)
    return await find_use(payment, chain, through) or Outcome(Status.EXPIRED)


async def _soon_after_expiry(payment: Payment, chain: Chain, confirmed: int) -> int:
    """A block past `validBefore`. After a long outage, the days since then need no reading."""
    for number in range(payment.first_block, confirmed, chain.settings.log_blocks):
        if (await chain.block(number)).timestamp > payment.valid_before:
            return number
    return confirmed


def _transfers_by_use(events: list[LogReceipt]) -> dict[int, LogReceipt]:
    """USDC logs each use just before its transfer, and some tokens just after.

    One order holds for the whole transaction, or one transfer could vouch for two authorizations.
    """
    uses = sum(event["topics"][0] == USED for event in events)
    for ordered in (events, events[::-1]):
        transfers = {
            use["logIndex"]: beside
            for use, beside in pairwise(ordered)
            if (use["topics"][0], beside["topics"][0]) == (USED, TRANSFER)
        }
        if len(transfers) == uses:
            return transfers
    return {}


async def _paid_us(payment: Payment, chain: Chain, use: LogReceipt) -> bool:
    try:
        receipt = await answer(chain.eth.get_transaction_receipt(use["transactionHash"]))
    except TransactionNotFound:
        raise ChainUnavailable from None
    if receipt["blockHash"] != use["blockHash"]:
        raise ChainUnavailable  # the chain was reorganised between the two reads
    events = [
        log
        for log in receipt["logs"]
        if log["address"] == payment.asset and list(log["topics"][:1]) in ([USED], [TRANSFER])
    ]
    transfer = _transfers_by_use(events).get(use["logIndex"])
    return (
        transfer is not None
        and list(transfer["topics"]) == [TRANSFER, _topic(payment.payer), _topic(payment.pay_to)]
        and int.from_bytes(transfer["data"]) == payment.amount
    )
