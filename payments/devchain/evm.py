"""A py-evm chain that keeps the wall clock's time, with its blocks in the shapes that JSON-RPC uses."""

import time
from typing import Any

from eth.abc import BlockHeaderAPI, ComputationAPI, ReceiptAPI, SignedTransactionAPI, VirtualMachineAPI
from eth.chains.base import MiningChain
from eth.consensus.noproof import NoProofConsensus
from eth.db.atomic import AtomicDB
from eth.vm.forks.prague import PragueVM
from eth_typing import Address

CHAIN_ID = 31337  # by convention a local chain, and never a public one
BLOCK_GAS = 30_000_000

Json = dict[str, Any]


class WallClockVM(PragueVM):
    consensus_class = NoProofConsensus

    @classmethod
    def validate_header(cls, header: BlockHeaderAPI, parent_header: BlockHeaderAPI) -> None:
        """Blocks may share a second. Otherwise a busy chain runs ahead, and fresh payments look expired."""


class LocalChain(MiningChain):
    chain_id = CHAIN_ID
    vm_configuration = ((0, WallClockVM),)  # type: ignore[assignment]


class Evm:
    def __init__(self, genesis: dict[Address, Any]) -> None:
        header: Any = {
            "difficulty": 0,
            "nonce": bytes(8),
            "gas_limit": BLOCK_GAS,
            "timestamp": int(time.time()),
        }
        self._chain: Any = LocalChain.from_genesis(AtomicDB(), header, genesis)
        self._waiting: list[Json] = []
        self.automine = True
        self.blocks: list[Json] = []
        self.transactions: dict[bytes, Json] = {}
        self.receipts: dict[bytes, Json] = {}
        self.logs: list[Json] = []
        self._record(self._chain.get_canonical_head())

    def _tick(self) -> None:
        if not self._waiting:
            self._chain.header = self._chain.header.copy(timestamp=int(time.time()), gas_limit=BLOCK_GAS)

    def at(self, number: int | None) -> VirtualMachineAPI:
        """The machine after that block, or for None, after the transactions still waiting."""
        self._tick()
        header = None if number is None else self._chain.get_canonical_block_header_by_number(number)
        vm: VirtualMachineAPI = self._chain.get_vm(header)
        return vm

    def send(self, transaction: SignedTransactionAPI) -> bytes:
        self._tick()
        gas_before = self._chain.header.gas_used
        _, receipt, computation = self._chain.apply_transaction(transaction)
        self.transactions[transaction.hash] = _transaction(transaction)
        self._waiting.append(_receipt(transaction, receipt, computation, gas_before))
        if self.automine:
            self.mine()
        return transaction.hash

    def mine(self) -> None:
        self._tick()
        self._record(self._chain.mine_block().header)

    def _record(self, header: Any) -> None:
        mined, self._waiting = self._waiting, []
        self.blocks.append(_block(header) | {"transactions": [each["transactionHash"] for each in mined]})
        first_log = len(self.logs)
        for index, receipt in enumerate(mined):
            transaction = receipt["transactionHash"]
            place = {"blockNumber": header.block_number, "blockHash": header.hash, "transactionIndex": index}
            self.transactions[transaction] |= place
            self.receipts[transaction] = receipt | place
            for log in receipt["logs"]:
                log |= place | {"transactionHash": transaction, "logIndex": len(self.logs) - first_log}
                self.logs.append(log)


def _block(header: Any) -> Json:
    return {
        "number": header.block_number,
        "hash": header.hash,
        "parentHash": header.parent_hash,
        "timestamp": header.timestamp,
        "gasLimit": header.gas_limit,
        "gasUsed": header.gas_used,
        "baseFeePerGas": header.base_fee_per_gas,
        "extraData": header.extra_data,
    }


def _transaction(transaction: SignedTransactionAPI) -> Json:
    return {
        "hash": transaction.hash,
        "from": transaction.sender,
        "to": transaction.to or None,
        "nonce": transaction.nonce,
        "value": transaction.value,
        "gas": transaction.gas,
        "input": transaction.data,
        "blockNumber": None,
        "blockHash": None,
    }


def _receipt(
    transaction: SignedTransactionAPI, receipt: ReceiptAPI, computation: ComputationAPI, gas_before: int
) -> Json:
    return {
        "transactionHash": transaction.hash,
        "from": transaction.sender,
        "to": transaction.to or None,
        "status": int(computation.is_success),
        "gasUsed": receipt.gas_used - gas_before,
        "cumulativeGasUsed": receipt.gas_used,
        "contractAddress": None if transaction.to else computation.msg.storage_address,
        "logs": [
            {"address": log.address, "topics": [t.to_bytes(32) for t in log.topics], "data": log.data}
            for log in receipt.logs
        ],
    }
