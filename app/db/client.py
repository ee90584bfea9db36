"""Tortoise's asyncpg engine, given a whole connection URL and pgvector's codecs."""

from typing import Any

import asyncpg
from pgvector.asyncpg import register_vector
from tortoise.backends.asyncpg.client import AsyncpgDBClient

CONNECT_SECONDS = 3
STATEMENT_SECONDS = 60


async def _keep_session(connection: object) -> None:
    """Nothing sets session state, so asyncpg's reset would only add a round trip to each query."""


class Client(AsyncpgDBClient):
    async def create_pool(self, **options: Any) -> "asyncpg.Pool[asyncpg.Record]":
        return await asyncpg.create_pool(
            options["url"],
            min_size=1,
            max_size=options["max_size"],
            timeout=CONNECT_SECONDS,
            command_timeout=STATEMENT_SECONDS,
            init=register_vector,
            reset=_keep_session,
            # Compiling a plan takes longer than running any of our statements.
            server_settings={"jit": "off", "application_name": "revell"},
        )


client_class = Client
