from typing import ClassVar


class Misconfigured(Exception):
    """The payment settings are incomplete, or disagree with the chain."""


class PaymentError(Exception):
    """A refusal whose message is safe to show to the caller."""

    code: ClassVar[str]
    status: ClassVar[int]
    reason: str | None = None

    @property
    def retry_after_seconds(self) -> int | None:
        return 2 if self.status == 503 else None


class InsufficientCredit(PaymentError):
    code, status = "PAYMENT_REQUIRED", 402

    def __init__(self, amount: int, message: str = "This costs more than your credit.") -> None:
        super().__init__(message)
        self.amount = amount


class TopUpUnpaid(PaymentError):
    code, status = "PAYMENT_REQUIRED", 402

    def __init__(self) -> None:
        super().__init__("Pay this challenge to top up.")


class Refused(PaymentError):
    """Something signed by a wallet was turned down. `reason` is the x402 code that says why."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class PaymentRefused(Refused):
    code, status = "PAYMENT_REFUSED", 402


class PaymentMalformed(Refused):
    code, status = "PAYMENT_MALFORMED", 400


class WrongVersion(PaymentMalformed):
    def __init__(self) -> None:
        super().__init__(
            "invalid_x402_version",
            "This server speaks x402 version 2 (PAYMENT-SIGNATURE), not version 1 (X-PAYMENT). "
            "Update your x402 client.",
        )


class SignInRefused(Refused):
    code, status = "SIGN_IN_REFUSED", 401


class PaymentPending(PaymentError):
    code, status = "PAYMENT_PENDING", 503

    def __init__(self) -> None:
        super().__init__(
            "Your payment is still settling, and is credited when the chain shows it. "
            "Do not pay again: repeat this request shortly."
        )


class CreditChanged(PaymentError):
    code, status = PaymentPending.code, 503

    def __init__(self) -> None:
        super().__init__("Credit arrived while this request was being refused. Do not pay: repeat it.")


class ChainUnavailable(PaymentError):
    code, status = "PAYMENTS_UNAVAILABLE", 503

    def __init__(self) -> None:
        super().__init__("The chain cannot be read just now. Credit you already have still works.")


class NotSubmitted(Exception):
    """The facilitator or relayer did not confirm a send. The transfer may land all the same."""
