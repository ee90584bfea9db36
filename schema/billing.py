import json
from collections.abc import Callable
from typing import Annotated, Any

import strawberry

from app.accounts import signup, wallets
from app.accounts.billing import top_up
from app.accounts.statement import recent_payments, statement
from app.core.prose import sentence
from app.core.viewer import Viewer
from schema.context import Info
from schema.fields import RELAY, expose
from schema.mirror import graphql_type

Proof = Annotated[str, strawberry.argument("The signed challenge, as in a SIGN-IN-WITH-X header.")]


async def _sign_up(info: Info) -> Any:
    return await signup.sign_up(info.context.client_host)


async def _sign_in_challenge(info: Info) -> Any:
    return json.dumps(await wallets.sign_in_challenge(info.context.client_host))


async def _sign_in(info: Info, proof: Proof) -> Any:
    caller = info.context.caller
    return await wallets.sign_in(
        caller if isinstance(caller, Viewer) else None, proof, info.context.client_host
    )


def _keyless(resolver: Callable[..., Any], kind: Any, description: str | None) -> Any:
    return strawberry.field(resolver, graphql_type=kind | None, description=sentence(description))


@strawberry.type
class Query:
    statement = expose(statement, rename=RELAY)
    recent_payments = expose(recent_payments)
    wallets = expose(wallets.wallets)


@strawberry.type
class Mutation:
    top_up = expose(top_up)
    link_wallet = expose(wallets.link_wallet)
    unlink_wallet = expose(wallets.unlink_wallet)
    sign_up = _keyless(_sign_up, graphql_type(signup.SignUp), signup.sign_up.__doc__)
    sign_in_challenge = _keyless(
        _sign_in_challenge, str, "An x402 `sign-in-with-x` challenge for `signIn`, as JSON. Needs no key."
    )
    sign_in = _keyless(_sign_in, graphql_type(wallets.Session), wallets.sign_in.__doc__)
