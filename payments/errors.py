from typing import ClassVar


class Misconfigured(Exception):
    """The payment settings are incomplete, or disagree with the chain."""


class PaymentError(Exception):
    """A refusal whose message is safe to show to the caller."""

    code: ClassVar[str]
    status: ClassVar[int]


class InsufficientCredit(PaymentError):
    code, status = "PAYMENT_REQUIRED", 402

    def __init__(self, amount: int) -> None:
        super().__init__("This costs more than your credit.")
        self.amount = amount


class Refused(PaymentError):
    """Something signed by a wallet was turned down. `reason` is the x402 code that says why."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class PaymentRefused(Refused):
    code, status = "PAYMENT_REFUSED", 402


class PaymentMalformed(Refused):
    code, status = "PAYMENT_MALFORMED", 400


class SignInRefused(Refused):
    code, status = "SIGN_IN_REFUSED", 401


class PaymentPending(PaymentError):
    code, status = "PAYMENT_PENDING", 503

    def __init__(self) -> None:
        super().__init__(
            "Your payment is still settling, and is credited when the chain shows it. "
            "Do not pay again: repeat this request shortly."
        )


class ChainUnavailable(PaymentError):
    code, status = "PAYMENTS_UNAVAILABLE", 503

    def __init__(self) -> None:
        super().__init__("The chain cannot be read just now. Credit you already have still works.")


class NotSubmitted(Exception):
    """The facilitator or relayer did not confirm a send. The transfer may land all the same."""
