"""Strawberry types that mirror the operations' inputs and views, so that each field is described once.

A field of `Words` always comes out guarded: there is no way to expose the agent's text and forget the rule.
"""

from collections.abc import Callable
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin
from uuid import UUID

import strawberry
from pydantic.fields import FieldInfo

from app.core.inputs import Input
from app.core.prose import sentence
from app.core.views import CountedPage, Page, View, Words
from schema.connections import connection, object_type
from schema.permissions import words

_extras: dict[type[View], type] = {}


def extends(view: type[View]) -> Callable[[type], type]:
    """Add a class's Strawberry fields to the type that mirrors `view`."""
    return lambda extra: _extras.setdefault(view, strawberry.type(extra))


def graphql_type(annotation: Any) -> Any:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin in (Annotated, Words):
        return graphql_type(inner[0])
    if origin in (Union, UnionType):
        (kind,) = (each for each in inner if each is not NoneType)
        return graphql_type(kind) | None
    if origin is list:
        return list[graphql_type(inner[0])]  # type: ignore[misc]
    return _named_type(annotation)


def argument_type(field: FieldInfo) -> Any:
    kind = graphql_type(field.annotation)
    return kind if field.is_required() else kind | None


@cache
def _named_type(kind: type) -> Any:
    description = sentence(kind.__doc__)
    if issubclass(kind, Enum):
        return strawberry.enum(kind, description=description)
    if issubclass(kind, Page):
        (row,) = get_args(kind.model_fields["items"].annotation)
        return connection(_name(row), _named_type(row), counted=issubclass(kind, CountedPage))
    if issubclass(kind, View):
        fields = {name: _output_field(name, field) for name, field in kind.model_fields.items()}
        return object_type(_name(kind), description, fields, (_extras[kind],) if kind in _extras else ())
    if issubclass(kind, Input):
        return _input_type(kind, description)
    return strawberry.ID if kind is UUID else kind


def _name(view: type) -> str:
    return view.__name__.removesuffix("View")


def _output_field(name: str, field: FieldInfo) -> Any:
    kind, description = graphql_type(field.annotation), sentence(field.description)
    if get_origin(field.annotation) is Words:
        return words(name, kind, description)
    return strawberry.field(graphql_type=kind, description=description)


def _input_type(model: type[Input], description: str) -> Any:
    fields = {
        name: strawberry.field(
            description=sentence(field.description),
            **({} if field.is_required() else {"default": strawberry.UNSET}),
        )
        for name, field in model.model_fields.items()
    }
    annotations = {name: argument_type(field) for name, field in model.model_fields.items()}
    return strawberry.input(
        type(model.__name__, (), fields | {"__annotations__": annotations}), description=description
    )
