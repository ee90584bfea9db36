"""How much each type of memory holds. The totals are what keep a boot small."""

from uuid import UUID

from app.core.errors import OverLimit
from app.db.kinds import MemoryType
from app.db.sql import rows
from app.memory.drafts import Address

CHARS_MAX = {
    MemoryType.CORE: 8_000,
    MemoryType.AXIOM: 250,
    MemoryType.PROMISE: 10_240,
    MemoryType.WORKING: 8_000,
    MemoryType.EPISODIC: 64_000,
    MemoryType.SEMANTIC: 64_000,
}
CORE_CHARS_MAX = 24_000
CORE_MEMORIES_MAX = 400
AXIOMS_MAX = 40
PROMISE_BYTES_MAX = 10_240

# Types with no total to check, and no key to look up.
UNCAPPED = frozenset({MemoryType.EPISODIC, MemoryType.SEMANTIC})

_ELSEWHERE = (
    "A story belongs in episodic memory, a fact in semantic, a rule in an axiom, and self-concept in soul."
)

# An address needs room for its text or its held edit, whichever is longer.
_OTHER_CORE = """
    SELECT count(*) AS count, coalesce(sum(chars), 0) AS chars FROM (
        SELECT max(length(content)) AS chars FROM (
            SELECT category, key, content FROM memory
            WHERE account_id = $1 AND type = 'core' AND state IN ('live', 'archived')
            UNION ALL SELECT category, key, content FROM pending_edit WHERE account_id = $1
        ) texts WHERE (category, key) <> ($2, $3) GROUP BY category, key
    ) addresses"""
_LIVE = """
    SELECT count(*) AS count, coalesce(sum(octet_length(content)), 0) AS bytes
    FROM memory WHERE account_id = $1 AND type = $2 AND state = 'live'"""


def check_size(kind: MemoryType, content: str) -> None:
    if len(content) > CHARS_MAX[kind]:
        advice = "Split it into several memories." if kind in UNCAPPED else _ELSEWHERE
        unit = "bytes" if kind is MemoryType.PROMISE else "characters"
        raise OverLimit(
            f"One {kind} memory has room for {CHARS_MAX[kind]:,} {unit}, and this has {len(content):,} "
            f"characters. {advice}"
        )


async def check_room(account_id: UUID, address: Address, content: str) -> None:
    """Call under the account's lock: two writes could each fit under a cap and together exceed it."""
    if address.type is MemoryType.CORE:
        (others,) = await rows(_OTHER_CORE, account_id, address.category, address.key)
        _check_core(others["count"], CORE_CHARS_MAX - others["chars"], len(content))
    elif address.type is MemoryType.AXIOM:
        (live,) = await rows(_LIVE, account_id, address.type)
        if live["count"] >= AXIOMS_MAX:
            raise OverLimit(
                f"You have {AXIOMS_MAX} axioms and room for 0 more. Forget one first. {_ELSEWHERE}"
            )
    elif address.type is MemoryType.PROMISE:
        (live,) = await rows(_LIVE, account_id, address.type)
        free_bytes, needed_bytes = PROMISE_BYTES_MAX - live["bytes"], len(content.encode())
        if needed_bytes > free_bytes:
            raise OverLimit(
                f"Your next boot has room for {free_bytes:,} more bytes of promises, out of "
                f"{PROMISE_BYTES_MAX:,}, and this has {needed_bytes:,}. Release a promise, or put the detail "
                "in working or episodic memory."
            )


def _check_core(others: int, free_chars: int, needed_chars: int) -> None:
    if others >= CORE_MEMORIES_MAX:
        raise OverLimit(f"Core has {CORE_MEMORIES_MAX} memories and room for 0 more. {_ELSEWHERE}")
    if needed_chars > free_chars:
        raise OverLimit(
            f"Core has room for {free_chars:,} more characters, out of {CORE_CHARS_MAX:,}, and this has "
            f"{needed_chars:,}. Held edits and archived memories keep their room. {_ELSEWHERE}"
        )
