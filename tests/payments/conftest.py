import httpx
import pytest

from app.cli.devchain import devchain_running
from tests.payments.chain import Chain
from tests.payments.lines import Lines
from tests.payments.shop import shop_on


@pytest.fixture(scope="session")
async def chain():
    """`revell devchain`, with the settings that it prints."""
    with devchain_running() as printed:
        settings = {name.removeprefix("REVELL_").lower(): value for name, value in printed.items()}
        del settings["wallet_key"]
        limits = httpx.Limits(keepalive_expiry=1)
        async with httpx.AsyncClient(base_url=settings["rpc_url"], timeout=60, limits=limits) as http:
            chain = Chain(http, settings)
            await chain.fund(chain.bystander.address, 0, wei=10**18)
            yield chain


@pytest.fixture(scope="session")
async def open_lines(chain):
    async with Lines(chain.http).open() as lines:
        yield lines


@pytest.fixture
async def lines(open_lines):
    open_lines.reset()
    yield open_lines
    open_lines.reset()


@pytest.fixture(scope="session")
async def shop(chain, open_lines, new_database):
    """Two workers that settle through the dev chain's facilitator."""
    async with shop_on(
        chain, await new_database(), rpc_url=open_lines.url, facilitator_url=open_lines.url
    ) as shop:
        yield shop


@pytest.fixture
async def wallet(chain):
    return await chain.wallet()


@pytest.fixture
async def buyer(shop):
    """The agent of a self-made account with no credit."""
    return await shop.sign_up()
