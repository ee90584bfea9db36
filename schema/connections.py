"""Relay connections over the operations' pages."""

from types import GenericAlias, SimpleNamespace
from typing import Any

import strawberry

from app.core.views import Page


@strawberry.type(description="Where a page lies in its list. Lists are paged forwards only.")
class PageInfo:
    has_next_page: bool = strawberry.field(description="Whether more rows follow.")
    has_previous_page: bool = strawberry.field(description="Always false.")
    start_cursor: str | None = strawberry.field(description="The first row's cursor.")
    end_cursor: str | None = strawberry.field(description="The last row's cursor: pass it as `after`.")


def _edges(root: Page[Any]) -> Any:
    return [SimpleNamespace(node=row, cursor=row.cursor) for row in root.items]


def _nodes(root: Page[Any]) -> Any:
    return root.items


def _page_info(root: Page[Any]) -> PageInfo:
    return PageInfo(
        has_next_page=root.next_cursor is not None,
        has_previous_page=False,
        start_cursor=root.items[0].cursor if root.items else None,
        end_cursor=root.items[-1].cursor if root.items else None,
    )


def object_type(name: str, description: str, fields: dict[str, Any], bases: tuple[type, ...] = ()) -> Any:
    annotations = dict.fromkeys(fields, Any)
    return strawberry.type(
        type(name, bases, fields | {"__annotations__": annotations}), description=description
    )


def connection(name: str, node: Any, *, counted: bool) -> Any:
    edge = object_type(
        f"{name}Edge",
        "One row of a page.",
        {
            "node": strawberry.field(graphql_type=node, description="The row."),
            "cursor": strawberry.field(
                graphql_type=str, description="Pass this as `after` for the rows that follow."
            ),
        },
    )
    fields = {
        "edges": strawberry.field(
            _edges, graphql_type=GenericAlias(list, edge), description="The rows, with their cursors."
        ),
        "nodes": strawberry.field(_nodes, graphql_type=list[node], description="The rows alone."),
        "page_info": strawberry.field(
            _page_info, graphql_type=PageInfo, description="How to get the next page."
        ),
    }
    if counted:
        fields["total_count"] = strawberry.field(
            graphql_type=int, description="How many rows there are on all pages."
        )
    return object_type(f"{name}Connection", "One page of a list.", fields)
