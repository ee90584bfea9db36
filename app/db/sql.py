"""Hand-written SQL for the hot paths, where building a query would cost more than running it."""

from typing import Any, TypeVar

from tortoise import Model
from tortoise.connection import get_connection

M = TypeVar("M", bound=Model)


async def rows(statement: str, *values: object) -> list[dict[str, Any]]:
    """Run on the current transaction's connection, if there is one."""
    return await get_connection("default").execute_query_dict(statement, list(values))


async def instances(model: type[M], statement: str, *values: object) -> list[M]:
    return [model._init_from_db(**row) for row in await rows(statement, *values)]
