"""Notices a database that has gone silent, as after a failover or when a network drops packets.

Its connections stay open then, and the driver would wait on them for good.
"""

import asyncio
from contextlib import suppress
from typing import Any, TypeAlias
from weakref import WeakSet

import asyncpg

PAUSE_SECONDS = 3
SILENCE_SECONDS = 10

Connection: TypeAlias = "asyncpg.Connection[asyncpg.Record]"


class Watchdog:
    def __init__(self, url: str) -> None:
        self._url = url
        self._silent = False
        self._connections: WeakSet[Connection] = WeakSet()

    async def connect(self, *arguments: Any, **options: Any) -> Connection:
        """For the pool. While the database is silent, requests are refused at once and do not pile up."""
        if self._silent:
            raise ConnectionError("The database does not answer.")
        try:
            connection: Connection = await asyncpg.connect(*arguments, **options)
        except asyncpg.PostgresError as refusal:
            # Closed for maintenance, or its password changed: an outage, and no fault of the request's.
            raise ConnectionError(str(refusal)) from refusal
        self._connections.add(connection)
        return connection

    async def watch(self, pool: "asyncpg.Pool[asyncpg.Record]") -> None:
        while True:
            if self._silent or pool.get_idle_size() < pool.get_size():
                self._silent = not await self._answers()
            if self._silent:
                for connection in list(self._connections):
                    connection.terminate()
            else:
                await asyncio.sleep(PAUSE_SECONDS)

    async def _answers(self) -> bool:
        # A refusal is an answer too, and one that requests get for themselves.
        with suppress(OSError, asyncpg.PostgresError, asyncpg.InterfaceError):
            try:
                await (await asyncpg.connect(self._url, timeout=SILENCE_SECONDS)).close(timeout=1)
            except TimeoutError:
                return False
        return True
