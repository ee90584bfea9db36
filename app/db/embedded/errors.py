class EmbeddedDatabaseError(Exception):
    """The embedded database cannot run. The message says why, and what to do."""
