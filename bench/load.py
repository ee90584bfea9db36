"""Sixteen clients at once: Revell with a worker per core, against mem0 with a process per core."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import cycle, islice
from statistics import median

from bench import calls, corpus
from bench.harness import Client, milliseconds, print_table, product
from bench.peer import Call, Mem0, mem0

CLIENTS = 16
MEMORIES = 1000
ROUNDS = 3
CALLS = 480


def report(collections: Sequence[corpus.Collection]) -> None:
    cores = min(os.cpu_count() or 1, CLIENTS)
    texts, queries = corpus.texts(collections), cycle(corpus.queries_about(collections, MEMORIES))
    with product(workers=cores) as revell, ExitStack() as stack:
        peers = [stack.enter_context(mem0(revell)) for _ in range(cores)]
        reader = revell.account()
        readers = [reader.twin() for _ in range(CLIENTS)]
        writers = revell.accounts(CLIENTS)
        stored = list(islice(texts, MEMORIES))
        _ours(readers, calls.remember["GraphQL"], stored)
        _theirs(peers, [Call("add", "reader", text) for text in stored])
        reader.until_embedded()
        _ours(readers, calls.recall["GraphQL"], list(islice(queries, CLIENTS)))

        recalls, writes, embedded = [], [], []
        for _ in range(ROUNDS):
            asked = list(islice(queries, CALLS))
            theirs = _theirs(peers, [Call("search", "reader", query) for query in asked])
            recalls.append((theirs, _ours(readers, calls.recall["GraphQL"], asked)))
        for _ in range(ROUNDS):
            written = list(islice(texts, CALLS))
            theirs = _theirs(
                peers, [Call("add", f"w{at % CLIENTS}", text) for at, text in enumerate(written)]
            )
            ours = _ours(writers, calls.remember["GraphQL"], written)
            writes.append((theirs, ours))
            embedded.append((theirs, ours + sum(milliseconds(each.until_embedded) for each in writers)))
    rows = []
    for task, pairs in {"recall": recalls, "remember": writes, "remember, until embedded": embedded}.items():
        theirs, ours = (CALLS * 1000 / median(taken) for taken in zip(*pairs, strict=True))
        rows.append([task, theirs, ours, f"{ours / theirs:.1f}×"])
    print_table(f"Calls a second, {CLIENTS} clients on {cores} cores", ["", "mem0", "Revell", "Ratio"], rows)


def _ours(clients: list[Client], call: calls.Call, texts: list[str]) -> float:
    def send(at: int) -> None:
        for text in texts[at :: len(clients)]:
            call(clients[at], text)

    return _together([partial(send, at) for at in range(len(clients))])


def _theirs(peers: list[Mem0], work: list[Call]) -> float:
    threads = CLIENTS // len(peers)
    return _together([partial(peer.run, work[at :: len(peers)], threads) for at, peer in enumerate(peers)])


def _together(jobs: Sequence[Callable[[], object]]) -> float:
    with ThreadPoolExecutor(len(jobs)) as threads:
        return milliseconds(lambda: list(threads.map(lambda job: job(), jobs)))


if __name__ == "__main__":
    report(next(iter(corpus.from_command_line(__doc__).values())))
