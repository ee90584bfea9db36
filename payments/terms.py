"""What we ask of a payment, and the checks that one has to pass before it is claimed."""

import time

from hexbytes import HexBytes
from x402.mechanisms.evm import constants as reasons
from x402.mechanisms.evm.eip712 import hash_eip3009_authorization
from x402.mechanisms.evm.types import ExactEIP3009Authorization
from x402.schemas import PaymentRequirements

from payments.chain import Chain, key_signed
from payments.errors import PaymentRefused
from payments.models import Payment
from payments.money import PAYMENT_MAX, dollars
from payments.settings import PaymentSettings
from payments.wire import SignedPayment

CLOCK_SKEW_SECONDS = 30


async def requirements(chain: Chain, amount: int) -> PaymentRequirements:
    settings, domain = chain.settings, await chain.domain()
    return PaymentRequirements(
        scheme="exact",
        network=settings.network,
        asset=settings.asset,
        amount=str(amount),
        pay_to=settings.pay_to,
        max_timeout_seconds=settings.authorization_seconds,
        extra={"name": domain.name, "version": domain.version},
    )


def authorization_of(payment: Payment) -> ExactEIP3009Authorization:
    return ExactEIP3009Authorization(
        from_address=payment.payer,
        to=payment.pay_to,
        value=str(payment.amount),
        valid_after=str(payment.valid_after),
        valid_before=str(payment.valid_before),
        nonce=payment.nonce,
    )


def check_route(signed: SignedPayment, settings: PaymentSettings) -> None:
    """Is it our token, on our network, going to us?"""
    accepted = signed.accepted
    if accepted.scheme != "exact":
        raise PaymentRefused(reasons.ERR_UNSUPPORTED_SCHEME, "Only the exact scheme is accepted.")
    if accepted.network != settings.network:
        raise PaymentRefused(reasons.ERR_NETWORK_MISMATCH, f"Pay on the network {settings.network}.")
    if accepted.asset.lower() != settings.asset.lower():
        raise PaymentRefused("asset_mismatch", f"Pay with the token {settings.asset}.")
    if {accepted.pay_to.lower(), signed.payload.authorization.pay_to.lower()} != {settings.pay_to.lower()}:
        raise PaymentRefused(reasons.ERR_RECIPIENT_MISMATCH, f"The recipient must be {settings.pay_to}.")


def check_amount(signed: SignedPayment, least: int) -> None:
    amount = signed.payload.authorization.amount
    if amount < least:
        message = f"The amount is too low: this takes {least} atomic units ({dollars(least)})."
    elif amount > PAYMENT_MAX:
        message = f"The amount is too high: one payment is at most {dollars(PAYMENT_MAX)}."
    elif signed.accepted.amount != str(amount):
        message = "The amount that was signed is not the amount that was accepted."
    else:
        return
    raise PaymentRefused(reasons.ERR_AUTHORIZATION_VALUE_MISMATCH, message)


def check_window(signed: SignedPayment, settings: PaymentSettings) -> None:
    """A distant `validBefore` would let a payment stay pending for as long as its payer liked."""
    authorization, now = signed.payload.authorization, time.time()
    if authorization.valid_after > now + CLOCK_SKEW_SECONDS:
        raise PaymentRefused(reasons.ERR_VALID_AFTER_FUTURE, "The authorization is not valid yet.")
    if authorization.valid_before > now + settings.authorization_seconds + CLOCK_SKEW_SECONDS:
        raise PaymentRefused(
            reasons.ERR_VALID_BEFORE_EXPIRED,
            f"validBefore must be at most {settings.authorization_seconds} seconds from now.",
        )


async def check_signature(payment: Payment, chain: Chain) -> None:
    domain, signature = await chain.domain(), HexBytes(payment.signature)
    digest = hash_eip3009_authorization(
        authorization_of(payment), chain.settings.chain_id, payment.asset, domain.name, domain.version
    )
    # As in the token: an address with code speaks for itself, even if it also has a key.
    if await chain.is_contract(payment.payer):
        valid = await chain.contract_signed(payment.payer, digest, signature)
    else:
        valid = key_signed(payment.payer, digest, signature)
    if not valid:
        raise PaymentRefused(
            reasons.ERR_INVALID_SIGNATURE,
            "The signature is not the payer's. A contract wallet must be deployed before it pays.",
        )


async def check_spendable(payment: Payment, chain: Chain, at: int) -> None:
    if payment.valid_before <= time.time():
        raise expired()
    if await chain.funds(payment.payer, at) < payment.amount:
        message = f"The wallet has insufficient funds: this takes {dollars(payment.amount)}."
        raise PaymentRefused(reasons.ERR_INSUFFICIENT_BALANCE, message)


def expired() -> PaymentRefused:
    return PaymentRefused(
        reasons.ERR_VALID_BEFORE_EXPIRED, "The authorization expired unused. Sign a new one."
    )


def already_used(how: str) -> PaymentRefused:
    return PaymentRefused(reasons.ERR_NONCE_ALREADY_USED, f"This authorization was already used {how}")
