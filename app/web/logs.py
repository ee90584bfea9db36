"""Structured logs. They name routes, codes and ids, and never hold memory text or keys."""

import logging
import sys
import traceback
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor

from app.core.settings import settings

log = structlog.get_logger()


class _Output(structlog.WriteLogger):
    def msg(self, message: str) -> None:
        # A log on a full disk, or a closed pipe, must not fail the request that it reports.
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = msg


def _without_messages(logger: object, method: str, event: EventDict) -> EventDict:
    """An exception's message may quote a row or a request, so only its type and place are kept."""
    info = event.pop("exc_info", None)
    error = sys.exception() if info is True else info[1] if isinstance(info, tuple) else info
    if isinstance(error, BaseException):
        event["error"] = type(error).__qualname__
        frames = traceback.extract_tb(error.__traceback__)[-12:]
        event["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
    return event


def configure_logs() -> None:
    output, terminal = _Output(sys.stderr), sys.stderr.isatty()
    steps: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        _without_messages,
    ]
    render: Processor = structlog.dev.ConsoleRenderer() if terminal else structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*steps, render],
        wrapper_class=structlog.make_filtering_bound_logger(settings().log_level),
        logger_factory=lambda *_: output,
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=render, foreign_pre_chain=steps))
    # Below this level, libraries log statements and messages with their values.
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("mcp").setLevel(logging.CRITICAL)
