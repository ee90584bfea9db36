from typing import TYPE_CHECKING
from uuid import UUID

from tortoise import Model, fields
from uuid_utils.compat import uuid7

if TYPE_CHECKING:
    from app.db.models.accounts import Account


def new_id() -> UUID:
    """Ids sort in the order they were made, which breaks ties between equal times."""
    return uuid7()


class Owned(Model):
    """A row that belongs to one account and goes with it."""

    id = fields.UUIDField(primary_key=True, default=new_id)
    account: "fields.ForeignKeyRelation[Account]" = fields.ForeignKeyField(
        "revell.Account", related_name=False
    )
    account_id: UUID

    class Meta:
        abstract = True
