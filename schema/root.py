from datetime import date, datetime
from typing import Any

import strawberry
from strawberry.schema.config import StrawberryConfig

from schema import accounts, billing, memories, protection, transfer


@strawberry.type(description="Reads. Send `Authorization: Bearer <key>`; a query never changes memory.")
class Query(billing.Query, transfer.Query, protection.Query, memories.Query, accounts.Query):
    pass


@strawberry.type(description="Changes. Send `Authorization: Bearer <key>`; each runs in its own transaction.")
class Mutation(
    billing.Mutation, transfer.Mutation, protection.Mutation, memories.Mutation, accounts.Mutation
):
    pass


# Operations parse times themselves, so that every interface accepts and refuses the same ones.
_SCALARS: dict[object, Any] = {
    datetime: strawberry.scalar(
        name="DateTime",
        description="An ISO 8601 time, such as `2026-03-01T09:30:00Z`. One with no zone is UTC.",
        serialize=datetime.isoformat,
        parse_value=lambda value: value,
    ),
    date: strawberry.scalar(name="Date", description="An ISO 8601 date.", serialize=date.isoformat),
}

schema = strawberry.Schema(Query, Mutation, config=StrawberryConfig(scalar_map=_SCALARS))
# Documents are parsed, checked and priced once, ahead of execution, which needs graphql-core's own schema.
executable = schema._schema

if __name__ == "__main__":
    print(schema)
