"""A document is priced whole before any of it runs, so that it never runs half-paid."""

from contextlib import suppress
from typing import Any

from graphql import FieldNode, GraphQLError, GraphQLField, get_argument_values, get_operation_ast
from graphql.execution.collect_fields import collect_fields
from graphql.execution.executor import Executor
from strawberry.types.arguments import convert_arguments

from app.core.errors import Refusal
from app.core.metering import pay_first
from app.core.operation import Operation, Price
from app.core.viewer import Viewer
from payments.till import current_till
from schema.context import Context
from schema.fields import plain
from schema.requests import GraphQLRequest
from schema.root import executable, schema

DEFINITION = "strawberry-definition"

Call = tuple[Operation[..., Any], dict[str, Any]]


async def pay_for(asked: GraphQLRequest, context: Context) -> None:
    viewer = context.caller
    if current_till.get() is None or not isinstance(viewer, Viewer) or _is_one_field(asked):
        return
    calls = _calls(asked)
    priced = sum(operation.price is not Price.FREE for operation, _ in calls)
    # With only one field that counts, a refusal at its debit still comes before anything has happened.
    several = sum(operation.counts for operation, _ in calls) > 1
    if several:
        priced += sum([await _quote(viewer, call) for call in calls])
    if calls:
        await pay_first(viewer, priced, sum(map(_top_up, calls)) or None, reserve=several)


def _is_one_field(asked: GraphQLRequest) -> bool:
    """Then the field's own operation prices itself, as it does over REST."""
    chosen = get_operation_ast(asked.document, asked.operation_name)
    roots = chosen.selection_set.selections if chosen else ()
    return len(roots) == 1 and isinstance(roots[0], FieldNode)


def _calls(asked: GraphQLRequest) -> list[Call]:
    """The root fields that will run, found by the executor's own rules for fragments and directives."""
    plan = Executor.build(
        executable, asked.document, raw_variable_values=asked.variables, operation_name=asked.operation_name
    )
    if isinstance(plan, list) or (root := executable.get_root_type(plan.operation.operation)) is None:
        return []
    calls = []
    with suppress(GraphQLError):
        found = collect_fields(executable, plan.fragments, plan.variable_values, root, plan.operation)
        for first, *_ in found.grouped_field_set.values():
            field = root.fields.get(first.node.name.value)
            if field and (operation := field.extensions[DEFINITION].metadata.get("operation")):
                arguments = {}
                if operation.buys or operation.quotes:
                    with suppress(GraphQLError):
                        arguments = _as_resolved(
                            field, get_argument_values(field, first.node, plan.variable_values)
                        )
                calls.append((operation, arguments))
    return calls


def _as_resolved(field: GraphQLField, values: dict[str, Any]) -> Any:
    """The arguments as the field's resolver will hand them to its operation."""
    declared, scalars = field.extensions[DEFINITION].arguments, schema.schema_converter.scalar_registry
    return plain(convert_arguments(values, declared, scalars, schema.config))


async def _quote(viewer: Viewer, call: Call) -> int:
    operation, arguments = call
    # Work that is going to be refused costs nothing, and its own field says why.
    with suppress(Refusal):
        if operation.quotes:
            operation.authorise(viewer)
            return await operation.quotes(viewer, **operation.check(arguments))
    return 0


def _top_up(call: Call) -> int:
    operation, arguments = call
    # A top-up with a bad amount is refused when its own field runs.
    with suppress(Refusal):
        return operation.buys(**operation.check(arguments)) if operation.buys else 0
    return 0
