import pytest

from tests.payments.chain import dev_chain
from tests.payments.lines import Lines
from tests.payments.shop import shop_on


@pytest.fixture(scope="session")
async def chain():
    async with dev_chain() as chain:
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
