from typing import Any
from uuid import UUID

from tortoise import fields
from tortoise.indexes import Index

from app.db.models.base import Owned
from app.db.models.memories import Memory


class HalfVectorField(fields.Field[Any]):
    SQL_TYPE = "halfvec"
    field_type = object


class Embedding(Owned):
    """One passage of one version of a memory, as one model sees it."""

    memory: fields.ForeignKeyRelation[Memory] = fields.ForeignKeyField("revell.Memory", related_name=False)
    memory_id: UUID
    version = fields.IntField()
    model = fields.TextField()
    passage = fields.IntField()
    vector = HalfVectorField()

    class Meta:
        table = "embedding"
        indexes = (Index(fields=("account_id", "model")), Index(fields=("memory_id",)))
