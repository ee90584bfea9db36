"""Quick completion of results. A page has thousands of fields, and the general executor treats each as if
it might wait or fail. A selection that cannot wait is worked out once, and applied to every row."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from graphql import (
    GraphQLList,
    GraphQLNonNull,
    GraphQLObjectType,
    GraphQLOutputType,
    GraphQLResolveInfo,
    is_leaf_type,
)
from graphql.execution.collect_fields import FieldDetailsList
from graphql.execution.executor import Executor
from graphql.pyutils import Path
from strawberry import Info
from strawberry.types.field import StrawberryField

Projection = Callable[[Any], Any]


class NeedsGeneralExecution(Exception):
    pass


class ProjectingExecutor(Executor[Any]):
    def complete_value(
        self,
        return_type: GraphQLOutputType,
        field_details_list: FieldDetailsList,
        info: GraphQLResolveInfo[Any],
        path: Path,
        result: Any,
        position_context: Any,
    ) -> Any:
        if path.prev is None and result is not None and not isinstance(result, Exception):
            try:
                return self._projection(return_type, field_details_list, info)(result)
            except NeedsGeneralExecution:
                pass
        return super().complete_value(return_type, field_details_list, info, path, result, position_context)

    def _projection(self, kind: Any, selected: FieldDetailsList, info: GraphQLResolveInfo[Any]) -> Projection:
        """From a value that is not null to its part of the reply."""
        if isinstance(kind, GraphQLNonNull):
            return self._projection(kind.of_type, selected, info)
        if isinstance(kind, GraphQLList):
            item = self._projection(kind.of_type, selected, info)
            return lambda values: [item(value) for value in values]
        if is_leaf_type(kind):
            coerce: Projection = kind.coerce_output_value
            return coerce
        steps = [
            (key, *self._field(kind, details, info))
            for key, details in self.collect_subfields(kind, selected).grouped_field_set.items()
        ]
        return lambda source: {
            key: None if (value := read(source)) is None else project(value) for key, read, project in steps
        }

    def _field(
        self, parent: GraphQLObjectType, selected: FieldDetailsList, info: GraphQLResolveInfo[Any]
    ) -> tuple[Projection, Projection]:
        """How to read a field from its source, and how to project what was read."""
        name = selected[0].node.name.value
        if name == "__typename":
            return lambda source: parent.name, str
        field = parent.fields[name]
        return _reader(field.extensions.get("strawberry-definition"), info), self._projection(
            field.type, selected, info
        )


def _reader(field: StrawberryField | None, root_info: GraphQLResolveInfo[Any]) -> Projection:
    if field is None or field.arguments or field.is_async:
        raise NeedsGeneralExecution
    if field.base_resolver is None:
        return attrgetter(field.python_name)
    resolve: Projection = field.base_resolver.wrapped_func  # type: ignore[assignment]
    if not field.extensions:
        return resolve
    # A guarded field: its permission is asked for every row, as in the general executor.
    info: Info[Any, Any] = Info(_raw_info=root_info, _field=field)
    (permission,) = field.extensions
    return lambda source: permission.resolve(resolve, source, info)
