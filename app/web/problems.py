from http import HTTPStatus

from starlette.responses import JSONResponse

from app.core.errors import Internal, Refusal, Unauthenticated, Unavailable
from app.db.connection import OUTAGES
from app.web.logs import log
from app.web.metrics import REFUSALS


def refusal_for(error: BaseException) -> Refusal:
    """What the caller is told about any exception. Every interface passes its errors through here."""
    if isinstance(error, Refusal):
        refusal = error
    elif isinstance(error, OUTAGES):
        log.warning("database unavailable", error=type(error).__name__)
        refusal = Unavailable("The database is away or out of space. Try again shortly; a retry is safe.")
    else:
        log.error("unexpected error", exc_info=error)
        refusal = Internal(
            "Something went wrong on the server. Its log has the details, under this request's id."
        )
    REFUSALS.labels(refusal.code).inc()
    return refusal


def headers_for(refusal: Refusal) -> dict[str, str]:
    if isinstance(refusal, Unauthenticated):
        return {"WWW-Authenticate": "Bearer"}
    return {"Retry-After": str(refusal.retry_after_seconds)} if refusal.retry_after_seconds else {}


def problem(refusal: Refusal) -> JSONResponse:
    """An RFC 9457 problem document."""
    document = {
        "type": "about:blank",
        "title": HTTPStatus(refusal.status).phrase,
        "status": refusal.status,
        "code": refusal.code,
        "detail": str(refusal),
    }
    return JSONResponse(document, refusal.status, headers_for(refusal), "application/problem+json")
