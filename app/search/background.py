"""Work that goes on behind requests, and must not fail unseen."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import structlog

from app.search.embedder import ModelError

T = TypeVar("T")

RETRY_SECONDS_FIRST = 0.25
RETRY_SECONDS_MAX = 30

log = structlog.get_logger()


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[None]] = set()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def stop(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("embedding_task_failed", exc_info=error)


async def until_loaded(load: Callable[[], T], report: Callable[[ModelError], None]) -> T:
    wait_seconds = RETRY_SECONDS_FIRST
    while True:
        try:
            return await asyncio.to_thread(load)
        except ModelError as error:
            report(error)
        await asyncio.sleep(wait_seconds)
        wait_seconds = min(wait_seconds * 2, RETRY_SECONDS_MAX)
