from tortoise.indexes import Index

from app.db.models.base import Owned


class ImportMark(Owned):
    """Says that something was imported. Its id is a digest of that thing and the account.

    It outlives a purge, so that the same file cannot bring the memory back.
    """

    class Meta:
        table = "import_mark"
        indexes = (Index(fields=("account_id",)),)
