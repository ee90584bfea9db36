"""A word that marks a turn as the human's own. It authorises nothing."""

import hashlib
import re
import secrets
from typing import Annotated

from app.accounts.audit import record
from app.core.errors import InvalidInput
from app.core.inputs import Label, about
from app.core.operation import operation
from app.core.viewer import Viewer
from app.core.views import Done
from app.db.kinds import EventKind, Role
from app.db.models.accounts import Account

_WORD = re.compile(r"\w+")
_CODEWORD = re.compile(r"\w{4,64}")


def _hash(word: str, salt: str) -> str:
    # Every word of every turn is hashed, which rules out a slow hash.
    return f"{salt}:{hashlib.blake2s(word.casefold().encode(), key=salt.encode()).hexdigest()}"


def strike_codeword(text: str, stored: str) -> tuple[str, bool]:
    """The text without the codeword, so that no snippet keeps it, and whether it was there."""
    salt = stored.partition(":")[0]
    struck = _WORD.sub(lambda word: "…" if _hash(word[0], salt) == stored else word[0], text)
    return struck, struck != text


@operation(by=Role.HUMAN)
async def set_codeword(
    viewer: Viewer,
    *,
    codeword: Annotated[
        Label | None, about("One word of 4 to 64 letters or digits. None removes it.")
    ] = None,
) -> Done:
    """Set the word that shows the agent that a turn is really yours."""
    if codeword and not _CODEWORD.fullmatch(codeword.strip()):
        raise InvalidInput("codeword: must be one word of 4 to 64 letters or digits.")
    stored = codeword and _hash(codeword.strip(), secrets.token_hex(16))
    await Account.filter(id=viewer.account_id).update(codeword_hash=stored)
    await record(viewer, EventKind.CODEWORD_CHANGED)
    return Done(message="The codeword is set." if stored else "The codeword has been removed.")
