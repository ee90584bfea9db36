"""Amounts are whole atomic units of a dollar token with six decimals."""

from decimal import Decimal

DECIMALS = 6
DOLLAR = 1_000_000
# Stock x402 clients refuse to sign for more than this unless told to.
OFFER_MAX = DOLLAR
PAYMENT_MAX = 100 * DOLLAR


def dollars(amount: int) -> str:
    """`$0.10`, `$0.001`: cents always, and further digits only where they count."""
    whole, _, fraction = f"{Decimal(abs(amount)) / DOLLAR:,f}".partition(".")
    return f"{'-' if amount < 0 else ''}${whole}.{fraction:0<2}"
