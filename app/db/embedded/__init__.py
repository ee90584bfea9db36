"""A PostgreSQL with pgvector that needs no installing and runs for as long as anything uses it."""

from app.db.embedded.binaries import installed_binaries
from app.db.embedded.errors import EmbeddedDatabaseError
from app.db.embedded.lease import database

__all__ = ["EmbeddedDatabaseError", "database", "installed_binaries"]
