"""Parsing and checking a document, once for as long as clients keep sending it."""

import asyncio
from collections import Counter
from functools import lru_cache

from graphql import (
    DocumentNode,
    ExecutableDefinitionNode,
    FieldNode,
    FragmentDefinitionNode,
    FragmentSpreadNode,
    GraphQLError,
    InlineFragmentNode,
    SelectionSetNode,
    parse,
    validate,
)

from app.core.errors import OverLimit
from schema.root import executable

TOKENS_MAX = 2_000
DEPTH_MAX = 30
ALIASES_MAX = 50
SELECTIONS_MAX = 2_000
REPEATS_MAX = 20
CACHED_CHARS_MAX = 10_000


class BadDocument(Exception):
    def __init__(self, code: str, *errors: GraphQLError) -> None:
        self.code, self.errors = code, errors


async def checked_document(source: str) -> DocumentNode:
    # A long document holds its text inline: it is unlikely to come again, and slow to read.
    return _cached(source) if len(source) <= CACHED_CHARS_MAX else await asyncio.to_thread(_check, source)


def _check(source: str) -> DocumentNode:
    try:
        document = parse(source, max_tokens=TOKENS_MAX)
    except GraphQLError as error:
        if "too deeply" in error.message:
            raise _over(f"be nested at most {DEPTH_MAX} deep") from None
        if f"more than {TOKENS_MAX} tokens" in error.message:
            raise _over(f"have at most {TOKENS_MAX:,} tokens") from None
        raise BadDocument("GRAPHQL_PARSE_FAILED", error) from None
    # Before validation, whose time grows with the square of a field's repeats.
    _Measure(document).check()
    if errors := validate(executable, document, max_errors=10):
        raise BadDocument("GRAPHQL_VALIDATION_FAILED", *errors)
    return document


_cached = lru_cache(maxsize=128)(_check)


def _over(limit: str) -> BadDocument:
    return BadDocument(OverLimit.code, GraphQLError(f"A document may {limit}."))


class _Measure:
    """Walks each definition with its fragments spread out, and stops at the first limit passed."""

    def __init__(self, document: DocumentNode) -> None:
        self.definitions = [
            each for each in document.definitions if isinstance(each, ExecutableDefinitionNode)
        ]
        self.fragments = {
            each.name.value: each for each in self.definitions if isinstance(each, FragmentDefinitionNode)
        }
        self.repeats: Counter[tuple[str, ...]] = Counter()
        self.aliases: Counter[str] = Counter()
        self.selections = 0

    def check(self) -> None:
        for number, definition in enumerate(self.definitions):
            self._walk(definition.selection_set, (str(number),), 1)

    def _walk(self, selections: SelectionSetNode, path: tuple[str, ...], depth: int) -> None:
        self.selections += len(selections.selections)
        if depth > DEPTH_MAX:
            raise _over(f"be nested at most {DEPTH_MAX} deep, fragments included")
        if self.selections > SELECTIONS_MAX:
            raise _over(f"select at most {SELECTIONS_MAX:,} fields, with its fragments spread out")
        for node in selections.selections:
            if isinstance(node, FieldNode):
                self._field(node, path, depth)
            elif isinstance(node, InlineFragmentNode):
                self._walk(node.selection_set, path, depth + 1)
            elif isinstance(node, FragmentSpreadNode) and (fragment := self.fragments.get(node.name.value)):
                self._walk(fragment.selection_set, path, depth + 1)

    def _field(self, node: FieldNode, parent: tuple[str, ...], depth: int) -> None:
        path = (*parent, (node.alias or node.name).value)
        self.repeats[path] += 1
        self.aliases[path[0]] += node.alias is not None
        if self.repeats[path] > REPEATS_MAX:
            raise _over(f"repeat one field at most {REPEATS_MAX} times")
        if self.aliases[path[0]] > ALIASES_MAX:
            raise _over(f"have at most {ALIASES_MAX} aliases")
        if node.selection_set:
            self._walk(node.selection_set, path, depth + 1)
