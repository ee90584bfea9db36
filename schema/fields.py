"""Root fields, each one an operation."""

import dataclasses
import re
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Annotated, Any

import strawberry
from strawberry.utils.str_converters import to_camel_case

from app.core.errors import InvalidInput
from app.core.operation import Operation
from app.core.prose import sentence
from app.db.kinds import Role
from schema.context import Context, Info
from schema.mirror import argument_type, graphql_type

RELAY = {"limit": "first", "cursor": "after"}
# A refusal opens each of its causes with the argument's name, as REST spells it.
_ARGUMENT = re.compile(r"(?:^|(?<=; ))\w+(?=: )")
_CALLERS = {Role.AGENT: " Agent key only.", Role.HUMAN: " Human key only.", None: ""}


def expose(
    operation: Operation[..., Any],
    *,
    rename: dict[str, str] | None = None,
    returns: Any = None,
    adapt: Callable[[Any, Context], Any] | None = None,
    nullable: bool = True,
) -> Any:
    """A root field with the operation's arguments, result and description.

    It is nullable, so that one refusal does not blank the rest. Its metadata names the operation.
    """
    spelt = {name: to_camel_case(name) for name in operation.flat_fields} | (rename or {})

    async def resolve(info: Info, **arguments: Any) -> Any:
        try:
            result = await operation.run(info.context.viewer, plain(arguments))
        except InvalidInput as refusal:
            raise InvalidInput(
                _ARGUMENT.sub(lambda name: spelt.get(name[0], name[0]), str(refusal))
            ) from None
        return adapt(result, info.context) if adapt else result

    parameters = [
        Parameter("info", Parameter.KEYWORD_ONLY, annotation=Info),
        *_parameters(operation, rename or {}),
    ]
    resolve.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    kind = graphql_type(returns or operation.returns)
    return strawberry.field(
        resolve,
        graphql_type=kind | None if nullable else kind,
        description=operation.description + _CALLERS[operation.by],
        metadata={"operation": operation},
    )


def _parameters(operation: Operation[..., Any], rename: dict[str, str]) -> list[Parameter]:
    parameters = []
    for name, field in operation.arguments.model_fields.items():
        kind, required = argument_type(field), field.is_required()
        if (group := operation.groups.get(name)) and not any(
            each.is_required() for each in group.model_fields.values()
        ):
            kind, required = kind | None, False
        described = strawberry.argument(
            sentence(field.description or (group.__doc__ if group else None)), name=rename.get(name)
        )
        default = (
            Parameter.empty
            if required
            else strawberry.UNSET
            if field.is_required() or field.default is None
            else field.default
        )
        parameters.append(
            Parameter(name, Parameter.KEYWORD_ONLY, annotation=Annotated[kind, described], default=default)
        )
    return parameters


def plain(value: Any) -> Any:
    """Strawberry's input objects as the dicts that operations validate."""
    if isinstance(value, list):
        return [plain(each) for each in value]
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items() if each is not strawberry.UNSET}
    return value
