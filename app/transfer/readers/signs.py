"""What a single file looks like. The command line asks too, so that it sends nothing else."""

import re

from app.transfer.files import File
from app.transfer.formats import FORMAT_NAME, ImportFormat

# Quotes inside a JSON string are escaped, so a memory's own text cannot match. The first match counts.
_SIGNS = re.compile(
    rf'(?P<REVELL>"format"\s*:\s*"{FORMAT_NAME}"|"record"\s*:\s*"(?:memory|version)")'
    r'|(?P<LETTA>"(?:core_memory|block_ids|agent_type)"\s*:|\A\s*"\s*\{|\A\s*\{\s*"(?:agents|blocks)"\s*:\s*\[\s*[{\]])'
    r'|(?P<MCP_MEMORY>"(?:entityType|relationType)"\s*:|\A\s*\{\s*"entities"\s*:\s*\[\s*\])'
    r'|(?P<MEM0>"memory"\s*:\s*(?:"|null)|\A\s*(?:\{\s*"results"\s*:\s*)?\[\s*\])'
    r'|(?P<MEMORIES>"type"\s*:\s*"(?i:core|axiom|promise|working|episodic|semantic)")'
)
DATA_SUFFIXES = frozenset({".af", ".json", ".jsonl", ".ndjson"})
_IGNORED_FOLDERS = frozenset({"node_modules", "__pycache__"})


def is_ignored(name: str) -> bool:
    return name.startswith(".") or name.lower() in _IGNORED_FOLDERS


def is_wanted(file: File) -> bool:
    """Whether a file in a folder may hold memories."""
    if any(map(is_ignored, file.parts)):
        return False
    return file.is_markdown or (file.path.suffix.lower() in DATA_SUFFIXES and bool(data_format(file)))


def data_format(file: File) -> ImportFormat | None:
    head = file.head()
    if head.lstrip().startswith(("{", "[", '"')) and (sign := _SIGNS.search(head)):
        return ImportFormat[str(sign.lastgroup)]
    return ImportFormat.LETTA if file.path.suffix.lower() == ".af" else None
