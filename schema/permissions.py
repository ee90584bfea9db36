"""Field-level visibility: one query serves both viewers, and a hidden field is null with no error."""

from collections.abc import Callable
from typing import Any

import strawberry
from strawberry.permission import BasePermission, PermissionExtension

from schema.context import Info


class SeesWords(BasePermission):
    def __init__(self, words_field: str | None) -> None:
        self.words_field = words_field

    def has_permission(self, source: Any, info: Info, **kwargs: Any) -> bool:
        viewer = info.context.viewer
        return (
            bool(getattr(source, self.words_field).visible_to(viewer))
            if self.words_field
            else viewer.sees_words
        )

    def on_unauthorized(self) -> None:
        # `fail_silently` would turn a hidden list into an empty one.
        return None


def guarded(
    resolver: Callable[..., Any], graphql_type: Any, description: str, words_field: str | None = None
) -> Any:
    return strawberry.field(
        resolver,
        graphql_type=graphql_type | None,
        description=f"{description} Guarded: null for a human in summary mode.",
        extensions=[PermissionExtension([SeesWords(words_field)])],
    )


def words(name: str, graphql_type: Any, description: str) -> Any:
    """The field for a view's `Words`."""

    def read(root: Any, info: Info) -> Any:
        value = getattr(root, name).read(info.context.viewer)
        if value:
            info.context.count_text(len(value) if isinstance(value, str) else sum(map(len, value)))
        return value

    return guarded(read, graphql_type, description, name)
