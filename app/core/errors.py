"""Refusals. Every interface shows the same code and message, and a message never quotes memory text."""


class Refusal(Exception):
    code: str
    status: int
    retry_after_seconds: int | None = None


class InvalidInput(Refusal):
    code, status = "INVALID_INPUT", 400


class Unauthenticated(Refusal):
    code, status = "UNAUTHENTICATED", 401


class PaymentRequired(Refusal):
    code, status = "PAYMENT_REQUIRED", 402

    def __init__(self, amount: int, message: str | None = None) -> None:
        """`amount` is the whole price of the refused work, in atomic units."""
        super().__init__(message or "This account is out of credit. Top up to carry on; nothing was lost.")
        self.amount = amount


class Forbidden(Refusal):
    code, status = "FORBIDDEN", 403


class SummaryOnly(Refusal):
    code, status = "SUMMARY_ONLY", 403

    def __init__(self) -> None:
        super().__init__(
            "This account is in summary mode, so its words are private. The agent can change that."
        )


class NotFound(Refusal):
    code, status = "NOT_FOUND", 404


class MethodNotAllowed(Refusal):
    code, status = "METHOD_NOT_ALLOWED", 405


class Conflict(Refusal):
    code, status = "CONFLICT", 409


class TooLarge(Refusal):
    code, status = "TOO_LARGE", 413


class UnsupportedMediaType(Refusal):
    code, status = "UNSUPPORTED_MEDIA_TYPE", 415


class OverLimit(Refusal):
    code, status = "OVER_LIMIT", 422


class RateLimited(Refusal):
    code, status = "RATE_LIMITED", 429

    def __init__(self, message: str, retry_after_seconds: int) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


class Internal(Refusal):
    code, status = "INTERNAL", 500


class Unavailable(Refusal):
    code, status = "UNAVAILABLE", 503
    retry_after_seconds = 2
