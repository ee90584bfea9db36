from functools import partial
from typing import Annotated, Any

import strawberry
from strawberry.dataloader import DataLoader

from app.boot.guide import guide
from app.boot.serving import boot, boot_preview
from app.core.errors import InvalidInput
from app.core.views import Page
from app.memory import forgetting, listing, promises, remember, versions
from app.memory.recall import RecallHit, Recollection, recall, search_status
from app.memory.views import MemoryView, VersionView
from schema.context import Context, Info
from schema.fields import RELAY, expose
from schema.mirror import extends, graphql_type
from schema.permissions import guarded

NESTED_ROWS_MAX = 20
BY_ID = {"memory_id": "id"}
COMPACTION = {"is_post_compaction": "afterCompaction"}


async def _versions(
    root: MemoryView,
    info: Info,
    first: Annotated[int, strawberry.argument(f"How many rows to return, at most {NESTED_ROWS_MAX}.")] = 10,
    after: Annotated[str | None, strawberry.argument("The cursor that the previous page gave.")] = None,
) -> Any:
    if not 1 <= first <= NESTED_ROWS_MAX:
        raise InvalidInput(f"first: must be from 1 to {NESTED_ROWS_MAX}.")
    loaders, page = info.context.loaders, ("versions", first, after)
    if page not in loaders:
        load = partial(versions.versions_of, info.context.viewer, limit=first, cursor=after)
        loaders[page] = DataLoader(load, cache=False)
    return await loaders[page].load(root.id)


@extends(MemoryView)
class MemoryHistory:
    versions = guarded(_versions, graphql_type(Page[VersionView]), "Every version, newest first.")


def _hits(found: Recollection, context: Context) -> list[RecallHit]:
    if found.notice:
        context.notices.append(found.notice)
    return found.hits


@strawberry.type
class Query:
    memory = expose(listing.memory, rename=BY_ID)
    memories = expose(listing.memories, rename=RELAY, nullable=False)
    recall = expose(recall, returns=list[RecallHit], adapt=_hits)
    boot_preview = expose(boot_preview, rename=COMPACTION)
    promises = expose(promises.promises)
    versions = expose(versions.versions, rename=BY_ID | RELAY)
    forgotten_memories = expose(listing.forgotten_memories, rename=RELAY)
    search_status = expose(search_status)
    help = expose(guide)


@strawberry.type
class Mutation:
    axiom = expose(remember.axiom)
    promise = expose(remember.promise)
    remember = expose(remember.remember)
    release_promise = expose(promises.release_promise, rename={"promise_id": "id"})
    boot = expose(boot, rename=COMPACTION)
    forget = expose(forgetting.forget, rename=BY_ID)
    restore = expose(forgetting.restore, rename=BY_ID)
    purge = expose(forgetting.purge, rename=BY_ID)
