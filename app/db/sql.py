"""Hand-written SQL for the hot paths, where building a query would cost more than running it."""

from enum import Enum
from functools import cache
from typing import Any, TypeVar

from tortoise import Model
from tortoise.connection import get_connection
from tortoise.fields.data import CharEnumFieldInstance

M = TypeVar("M", bound=Model)


async def rows(statement: str, *values: object) -> list[dict[str, Any]]:
    """Run on the current transaction's connection, if there is one."""
    return await get_connection("default").execute_query_dict(statement, list(values))


async def instances(model: type[M], statement: str, *values: object) -> list[M]:
    """Whole rows as models. Tortoise would convert every value, where only the enums need it."""
    enums, made = _enum_columns(model), []
    for row in await rows(statement, *values):
        for name, members in enums:
            row[name] = members.get(row[name])
        instance = model.__new__(model)
        vars(instance).update(row, _partial=False, _saved_in_db=True, _await_when_save={})
        made.append(instance)
    return made


@cache
def _enum_columns(model: type[Model]) -> list[tuple[str, dict[object, Enum]]]:
    return [
        (name, {member.value: member for member in field.enum_type})
        for name, field in model._meta.fields_map.items()
        if isinstance(field, CharEnumFieldInstance)
    ]
