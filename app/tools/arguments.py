"""An operation's arguments as one flat JSON Schema, with nothing in it that a reader can do without."""

from typing import Any

from pydantic import create_model

from app.core.inputs import Arguments
from app.core.operation import Operation
from app.core.prose import sentence


def arguments_schema(operation: Operation[..., Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {
        name: (field.annotation, field) for name, field in operation.flat_fields.items()
    }
    return schema_of(create_model(operation.name, __base__=Arguments, **fields))


def schema_of(arguments: type[Arguments]) -> dict[str, Any]:
    whole = arguments.model_json_schema()
    return _plain(whole, whole.pop("$defs", {}))


def _plain(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Some hosts follow neither `$ref` nor `anyOf`, and null only ever means "left out"."""
    own = {
        key: value
        for key, value in schema.items()
        if key not in ("title", "$ref", "anyOf") and value is not None
    }
    if "description" in own:
        own["description"] = sentence(own["description"])
    if "$ref" in schema:
        named = _plain(definitions[schema["$ref"].rpartition("/")[2]], definitions)
        return {key: value for key, value in named.items() if key != "description"} | own
    if "anyOf" in schema:
        return _plain(schema["anyOf"][0], definitions) | own
    if "items" in own:
        own["items"] = _plain(own["items"], definitions)
    if "properties" in own:
        own["properties"] = {name: _plain(each, definitions) for name, each in own["properties"].items()}
    return own
