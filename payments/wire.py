"""x402 version 2 as it is sent: base64 JSON, and the `exact` scheme's EIP-3009 authorization."""

import base64
from typing import Annotated, Any, TypeVar

import orjson
from eth_utils.address import to_checksum_address
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel
from x402.schemas import PaymentRequirements

from payments.errors import PaymentMalformed, WrongVersion

M = TypeVar("M", bound=BaseModel)

HEADER_CHARS_MAX = 16_384

Address = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{40}$"), AfterValidator(to_checksum_address)]
Bytes32 = Annotated[str, Field(pattern=r"^0x[0-9a-fA-F]{64}$"), AfterValidator(str.lower)]
Signature = Annotated[str, Field(pattern=r"^(0x)?([0-9a-fA-F]{2})+$", max_length=8192)]
Uint256 = Annotated[int, Field(ge=0, lt=2**256)]


class Wire(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class Authorization(Wire):
    """Normalised, so that one authorization has one spelling."""

    payer: Address = Field(alias="from")
    pay_to: Address = Field(alias="to")
    amount: Uint256 = Field(alias="value")
    valid_after: Uint256
    valid_before: Uint256
    nonce: Bytes32


class SignedAuthorization(Wire):
    authorization: Authorization
    signature: Signature


class SignedPayment(Wire):
    accepted: PaymentRequirements
    payload: SignedAuthorization


def decode(header: str, name: str) -> Any:
    if len(header) > HEADER_CHARS_MAX:
        raise PaymentMalformed("invalid_payload", f"{name} is over {HEADER_CHARS_MAX:,} characters.")
    try:
        return orjson.loads(base64.b64decode(header, validate=True))
    except ValueError:
        raise PaymentMalformed("invalid_payload", f"{name} is not base64 of JSON.") from None


def parse(model: type[M], value: object, name: str) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(str(part)[:40] for part in problem["loc"]) or "its top level"
        raise PaymentMalformed("invalid_payload", f"{name} is wrong at {where}: {problem['msg']}.") from None


def read_payment(value: object) -> SignedPayment:
    """Read a header's text, or the object that MCP carries in its place."""
    if isinstance(value, str):
        value = decode(value, "The payment")
    if isinstance(value, dict) and value.get("x402Version") != 2:
        raise WrongVersion
    return parse(SignedPayment, value, "The payment")
