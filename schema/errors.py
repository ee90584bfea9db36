"""GraphQL errors: each has a code, and none repeats a value, which may be memory text."""

import re
from typing import Any

from graphql import GraphQLEnumType, GraphQLError

from app.core.errors import Refusal
from schema.root import executable

_QUOTED_VALUE = re.compile(
    r"(?<= value)(?<!invalid value): .*|[,?] [Ff]ound(?::| ['\"{\[]).*|, but encountered error.*"
    r"|(?<=String) '.*|(?<=escape sequence): .*|(?<=integer): .*",
    re.DOTALL,
)
_UNKNOWN_MEMBER = re.compile(
    r"Value .* does not exist in '(\w+)' enum\..*|Enum '(\w+)' cannot represent.*", re.DOTALL
)
MESSAGE_CHARS_MAX = 400


def _list_members(match: re.Match[str]) -> str:
    enum = executable.get_type(match[1] or match[2])
    return f"{enum} must be one of {', '.join(enum.values)}." if isinstance(enum, GraphQLEnumType) else ""


def request_error(error: GraphQLError, code: str) -> dict[str, Any]:
    message = _QUOTED_VALUE.sub(".", _UNKNOWN_MEMBER.sub(_list_members, error.message))
    message = message[:MESSAGE_CHARS_MAX].encode(errors="backslashreplace").decode()
    return {**error.formatted, "message": message, "extensions": {"code": code}}


def refusal_error(refusal: Refusal, error: GraphQLError | None = None) -> dict[str, Any]:
    return {
        **(error.formatted if error else {}),
        "message": str(refusal),
        "extensions": {"code": refusal.code},
    }
