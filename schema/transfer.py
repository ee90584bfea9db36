import strawberry

from app.transfer.exporting import export
from app.transfer.importing import import_files, import_memories
from schema.fields import expose


@strawberry.type
class Query:
    export = expose(export)


@strawberry.type
class Mutation:
    import_files = expose(import_files)
    import_memories = expose(import_memories)
