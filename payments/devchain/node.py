"""The part of Ethereum's JSON-RPC that wallets, facilitators and Revell use."""

from collections.abc import Callable
from typing import Any

from eth.abc import ComputationAPI, VirtualMachineAPI
from eth.exceptions import PyEVMError
from eth_typing import Address
from eth_utils.exceptions import ValidationError
from hexbytes import HexBytes
from rlp.exceptions import RLPException  # type: ignore[import-untyped]

from payments.devchain.evm import BLOCK_GAS, CHAIN_ID, Evm, Json

GWEI = 10**9
NOBODY = "0x" + "00" * 20


class Reverted(Exception):
    def __init__(self, output: bytes) -> None:
        # Past the selector, offset and length of an Error(string) lies its text.
        super().__init__("execution reverted: " + output[68:].rstrip(b"\0").decode(errors="replace"))
        self.output = output


def _address(text: str) -> Address:
    return Address(bytes(HexBytes(text)))


def _quantities(value: object) -> Any:
    match value:
        case bool() | str() | None:
            return value
        case int():
            return hex(value)
        case bytes():
            return "0x" + bytes(value).hex()
        case dict():
            return {name: _quantities(each) for name, each in value.items()}
    assert isinstance(value, list)
    return [_quantities(each) for each in value]


def _matches(wanted: str | list[str] | None, found: bytes | None) -> bool:
    choices = [wanted] if isinstance(wanted, str) else wanted
    return not choices or any(HexBytes(each) == found for each in choices)


class Node:
    def __init__(self, evm: Evm) -> None:
        self._evm = evm
        self._methods: dict[str, Callable[..., object]] = {
            "web3_clientVersion": lambda: "revell-devchain",
            "net_version": lambda: str(CHAIN_ID),
            "eth_chainId": lambda: CHAIN_ID,
            "eth_gasPrice": lambda: 2 * GWEI,
            "eth_maxPriorityFeePerGas": lambda: GWEI,
            "eth_blockNumber": lambda: self._number("latest"),
            "eth_getBlockByNumber": self._block,
            "eth_getBalance": lambda who, tag="latest": self._vm(tag).state.get_balance(_address(who)),
            "eth_getCode": lambda who, tag="latest": self._vm(tag).state.get_code(_address(who)),
            "eth_getTransactionCount": lambda who, tag="latest": self._vm(tag).state.get_nonce(_address(who)),
            "eth_getTransactionByHash": lambda which: evm.transactions.get(HexBytes(which)),
            "eth_getTransactionReceipt": lambda which: evm.receipts.get(HexBytes(which)),
            "eth_getLogs": self._logs,
            "eth_call": lambda call, tag="latest": self._run(call, tag).output,
            "eth_estimateGas": self._estimate,
            "eth_sendRawTransaction": self.send_raw,
            "evm_mine": evm.mine,
            "evm_setAutomine": lambda on: setattr(evm, "automine", bool(on)),
        }

    def answer(self, request: Json) -> Json:
        reply: Json = {"jsonrpc": "2.0", "id": request.get("id")}
        if (method := self._methods.get(str(request.get("method")))) is None:
            return reply | {"error": {"code": -32601, "message": "The dev chain has no such method."}}
        try:
            return reply | {"result": _quantities(method(*request.get("params") or []))}
        except Reverted as revert:
            return reply | {"error": {"code": 3, "message": str(revert), "data": _quantities(revert.output)}}
        except (ValidationError, PyEVMError, RLPException) as error:
            return reply | {"error": {"code": -32000, "message": str(error)}}
        except (TypeError, ValueError, LookupError, AttributeError) as error:
            return reply | {"error": {"code": -32602, "message": f"Bad parameters: {error}"}}

    def send_raw(self, raw: str | bytes) -> bytes:
        transaction = self._vm("pending").get_transaction_builder().decode(bytes(HexBytes(raw)))
        if transaction.chain_id not in (None, CHAIN_ID):
            raise ValidationError("The transaction was signed for another chain.")
        return self._evm.send(transaction)

    def _number(self, tag: str) -> int:
        if tag in ("latest", "safe", "finalized", "pending"):
            return len(self._evm.blocks) - 1
        return 0 if tag == "earliest" else int(tag, 16)

    def _vm(self, tag: str) -> VirtualMachineAPI:
        return self._evm.at(None if tag == "pending" else self._number(tag))

    def _block(self, tag: str, _whole_transactions: bool = False) -> Json | None:
        number = self._number(tag)
        return self._evm.blocks[number] if number < len(self._evm.blocks) else None

    def _logs(self, query: Json) -> list[Json]:
        first, last = (self._number(query.get(end, "latest")) for end in ("fromBlock", "toBlock"))
        return [
            log
            for log in self._evm.logs
            if first <= log["blockNumber"] <= last
            and _matches(query.get("address"), log["address"])
            and all(map(_matches, query.get("topics") or [], [*log["topics"], *[None] * 4]))
        ]

    def _run(self, call: Json, tag: str) -> ComputationAPI:
        vm, data = self._vm(tag), bytes(HexBytes(call.get("data") or call.get("input") or b""))
        sender, to = _address(call.get("from") or NOBODY), _address(call.get("to") or NOBODY)
        code, data = (vm.state.get_code(to), data) if call.get("to") else (data, b"")
        gas, value = int(call.get("gas", hex(BLOCK_GAS)), 16), int(call.get("value", "0x0"), 16)
        computation = vm.execute_bytecode(sender, 0, gas, to, sender, value, data, code)
        if computation.is_error:
            raise Reverted(computation.output)
        return computation

    def _estimate(self, call: Json, tag: str = "pending") -> int:
        """One run and a wide margin, which covers calldata and storing a new contract."""
        computation = self._run(call, tag)
        sent = len(call.get("data") or call.get("input") or "")
        return 100_000 + 2 * computation.get_gas_used() + 200 * sent
