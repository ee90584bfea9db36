"""The table's rows gathered into MCP tools. A tool may have several actions, each its own operation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mcp import types

from app.core.errors import InvalidInput
from app.tools.arguments import arguments_schema
from app.tools.door import Door
from app.tools.table import DOORS


@dataclass(frozen=True)
class Tool:
    name: str
    doors: list[Door]

    @property
    def actions(self) -> list[str]:
        return list(dict.fromkeys(door.action for door in self.doors if door.action))

    def choose(self, arguments: Mapping[str, Any]) -> tuple[Door, dict[str, Any]]:
        """The door that a call means, and the arguments for it."""
        given = {name: value for name, value in arguments.items() if value is not None}
        doors = self.doors
        if self.actions:
            action = str(given.pop("action", self.actions[0])).strip().lower()
            if not (doors := [door for door in doors if door.action == action]):
                raise InvalidInput(f"action: must be one of {', '.join(self.actions)}.")
        # Doors that share an action go from the most specific to the most general.
        return next((door for door in doors[:-1] if _required(door) <= given.keys()), doors[-1]), given

    def listing(self) -> types.Tool:
        properties: dict[str, Any] = {}
        if self.actions:
            properties["action"] = {"type": "string", "enum": self.actions, "default": self.actions[0]}
        for door in self.doors:
            properties |= {
                k: v for k, v in arguments_schema(door.operation)["properties"].items() if k not in properties
            }
        schema: dict[str, Any] = {"type": "object", "properties": _brief(properties)}
        if required := set.intersection(*map(_required, self.doors)):
            schema["required"] = sorted(required)
        read_only = all(door.operation.read_only for door in self.doors)
        return types.Tool(
            name=self.name,
            description="\n".join(map(self._describe, self.doors)),
            input_schema=schema,
            annotations=types.ToolAnnotations(read_only_hint=True) if read_only else None,
        )

    def _describe(self, door: Door) -> str:
        if len(self.doors) == 1:
            return door.operation.description
        if not door.action:
            needed = " and ".join(sorted(_required(door)))
            return f"{f'With {needed}' if needed else 'Otherwise'}: {door.operation.description}"
        names = ", ".join(door.operation.flat_fields)
        return f"{door.action}({names}): {door.operation.description}"


def _brief(properties: dict[str, Any]) -> dict[str, Any]:
    """The list is in a model's context on every turn, so it leaves out limits that only a refusal needs."""
    return {
        name: {key: value for key, value in each.items() if key not in ("maxLength", "maxItems", "format")}
        for name, each in properties.items()
    }


def _required(door: Door) -> set[str]:
    return {name for name, field in door.operation.flat_fields.items() if field.is_required()}


TOOLS = {
    name: Tool(name, [door for door in DOORS if door.tool == name])
    for name in dict.fromkeys(door.tool for door in DOORS if door.mcp)
}
