from datetime import UTC, datetime, timedelta

from babel import Locale
from babel.dates import format_timedelta

_ENGLISH = Locale("en")


def now() -> datetime:
    return datetime.now(UTC)


def ago(moment: datetime, at: datetime) -> str:
    """`2h ago`, or `in 3d` for a time still to come."""
    if abs(moment - at) < timedelta(minutes=1):
        return "just now"
    return format_timedelta(moment - at, format="narrow", add_direction=True, threshold=1, locale=_ENGLISH)


def time_left(moment: datetime, at: datetime) -> str:
    """`41h`: cooling periods are counted in hours, however long they are."""
    minutes = max(1, round((moment - at) / timedelta(minutes=1)))
    return f"{round(minutes / 60)}h" if minutes >= 60 else f"{minutes}m"
