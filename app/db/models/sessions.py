from uuid import UUID

from tortoise import fields
from tortoise.indexes import Index

from app.db.models.accounts import ApiKey
from app.db.models.base import Owned


class SignIn(Owned):
    """Lets a secret stand in for a key. A browser that is signed in to several agents has a row for each."""

    digest = fields.CharField(max_length=64)
    key: fields.ForeignKeyRelation[ApiKey] = fields.ForeignKeyField("revell.ApiKey", related_name=False)
    key_id: UUID
    # The secret is a one-time link's, and opens nothing until a browser trades it for a cookie.
    by_link = fields.BooleanField(default=False)
    # The browser shows the agent that it chose last.
    chosen_at = fields.DatetimeField()
    expires_at = fields.DatetimeField()

    class Meta:
        table = "sign_in"
        indexes = (Index(fields=("account_id",)), Index(fields=("key_id",)))
        unique_together = (("digest", "key_id"),)
