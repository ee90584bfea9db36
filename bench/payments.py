"""What metering adds to a call, and whether a settlement in progress slows other calls."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, islice
from statistics import median, quantiles
from typing import Any

import httpx
from eth_account import Account
from x402 import x402ClientSync
from x402.http.utils import decode_payment_required_header, encode_payment_signature_header
from x402.mechanisms.evm.exact import register_exact_evm_client

from app.cli.devchain import devchain_running
from bench import calls
from bench.harness import Client, Product, interleaved, milliseconds, print_table, product

MEMORIES = 1000
CREDIT = "9000000"
SETTLEMENTS = 12


def notes(first: int = 0) -> Iterator[str]:
    return (f"The boiler in flat {n} was serviced, and is due again next spring." for n in count(first))


def questions() -> Iterator[str]:
    return (f"when is the boiler in flat {n % MEMORIES} due to be serviced" for n in count())


def each_time(call: calls.Call, client: Client, texts: Iterator[str]) -> Callable[[], object]:
    return lambda: call(client, next(texts))


class Payer:
    def __init__(self, http: httpx.Client, wallet_key: str) -> None:
        self._http = http
        self._client = register_exact_evm_client(x402ClientSync(), Account.from_key(wallet_key))
        self._client.set_spend_controls(False)

    def top_up(self, key: str, amount: str) -> Callable[[], Any]:
        """Signs now, and pays when called."""
        headers = {"Authorization": f"Bearer {key}"}
        post = partial(self._http.post, "/api/v1/top-up", json={"amount": amount})
        challenge = decode_payment_required_header(post(headers=headers).headers["payment-required"])
        signed = encode_payment_signature_header(self._client.create_payment_payload(challenge))
        return lambda: post(headers=headers | {"PAYMENT-SIGNATURE": signed}).raise_for_status()


def metering(server: Product, payer: Payer) -> Client:
    free, metered = pair = server.accounts(2)
    payer.top_up(metered.key, CREDIT)()
    # Both accounts get the same texts in the same order, so that only metering differs.
    for client in pair:
        for text in islice(notes(), MEMORIES):
            calls.remember["REST"](client, text)
        client.until_embedded()
    rows = []
    for name, spellings, texts in (
        ("recall", calls.recall, {client: questions() for client in pair}),
        ("remember", calls.remember, {client: notes(MEMORIES) for client in pair}),
    ):
        for interface, call in spellings.items():
            timed = {client: each_time(call, client, texts[client]) for client in pair}
            took = interleaved(timed, rounds=150, block=4)
            rows.append(
                [name, interface, took[free], took[metered], f"{took[metered] / took[free] - 1:+.0%}"]
            )
    print_table("A metered call (median ms)", ["Call", "Interface", "Unmetered", "Metered", "Cost"], rows)
    metered.until_embedded()
    return metered


@contextmanager
def slow_block(rpc_url: str) -> Iterator[None]:
    """The dev chain mines at once. A real one keeps a payment waiting."""

    def automine(on: bool) -> None:
        httpx.post(rpc_url, json={"id": 1, "method": "evm_setAutomine", "params": [on]}).raise_for_status()

    automine(False)
    try:
        yield
    finally:
        automine(True)


def settling(server: Product, payer: Payer, reader: Client, rpc_url: str) -> None:
    recall = each_time(calls.recall["REST"], reader, questions())

    def recalls(going_on: Callable[[], bool]) -> list[float]:
        times = []
        while going_on():
            times.append(milliseconds(recall))
            time.sleep(0.004)
        return times

    def for_a_second() -> list[float]:
        deadline = time.monotonic() + 1
        return recalls(lambda: time.monotonic() < deadline)

    idle: list[float] = []
    busy: list[float] = []
    buyer = server.account()
    for _ in range(SETTLEMENTS):
        paying = threading.Thread(target=payer.top_up(buyer.key, "10000"))
        idle += for_a_second()
        with slow_block(rpc_url):
            paying.start()
            busy += for_a_second()
        busy += recalls(paying.is_alive)
    assert buyer.rest("GET", "/account")["balance"] == str(SETTLEMENTS * 10000)
    rows = [
        [name, len(times), median(times), quantiles(times, n=100)[98]]
        for name, times in (("No payment", idle), ("A payment settling", busy))
    ]
    print_table("Recall on the same worker (ms)", ["Meanwhile", "Calls", "Median", "99th percentile"], rows)


def main() -> None:
    with devchain_running() as printed:
        settings = {name.removeprefix("REVELL_").lower(): value for name, value in printed.items()}
        # A lower price lets one top-up cover the whole run.
        with product(price=100, **settings) as server, httpx.Client(base_url=server.url, timeout=60) as http:
            payer = Payer(http, settings["wallet_key"])
            settling(server, payer, metering(server, payer), settings["rpc_url"])


if __name__ == "__main__":
    main()
