"""Settling with the operator's own key, two blocks deep."""

import asyncio

import pytest
from eth_account import Account

from tests.payments.shop import TOP_UP, eventually, shop_on
from tests.payments.test_settlement import assert_pending
from tests.support.callers import refused

RELAYER = Account.create()


@pytest.fixture(scope="module")
async def shop(chain, new_database):
    settings = {"facilitator_url": "", "relayer_key": RELAYER.key.hex(), "confirmations": 2}
    async with shop_on(chain, await new_database(), **settings) as shop:
        yield shop


@pytest.fixture
async def fuelled(chain):
    await chain.fund(RELAYER.address, 0, wei=10**17)


async def sent_count(chain):
    return int(await chain.rpc("eth_getTransactionCount", RELAYER.address, "pending"), 16)


async def test_settlement_resumes_when_an_empty_relayer_is_refilled(shop, chain, buyer, wallet):
    if spare := max(0, int(await chain.rpc("eth_getBalance", RELAYER.address), 16) - 21_000 * 2 * 10**9):
        await chain.transact(RELAYER, to=chain.bystander.address, value=spare, gas=21_000)

    assert_pending(await buyer.send(wallet.pay(await buyer.terms())))
    await shop.agrees(wallet, buyer, paid=[])
    await chain.fund(RELAYER.address, 0, wei=10**17)

    await buyer.until("credited")
    assert f"the relayer {RELAYER.address} could not send" in shop.served.log
    assert RELAYER.key.hex() not in shop.served.log
    await shop.agrees(wallet, buyer, paid=[TOP_UP])


async def test_two_workers_that_share_the_key_send_one_transaction_for_each_payment(
    shop, chain, buyer, wallet, fuelled
):
    terms, before = await buyer.terms(), await sent_count(chain)
    payments = [wallet.pay(terms) for _ in range(4)]

    replies = await asyncio.gather(*(buyer.send(payment) for payment in payments * 3))

    assert [reply.status_code for reply in replies] == [200] * 12
    assert await sent_count(chain) == before + 4
    await shop.agrees(wallet, buyer, paid=[TOP_UP] * 4)


async def test_a_slow_block_is_credited_once_and_only_at_the_configured_depth(
    shop, chain, buyer, wallet, fuelled
):
    before = await sent_count(chain)

    async def sent():
        return await sent_count(chain) > before

    await chain.rpc("evm_setAutomine", False)
    try:
        paying = asyncio.create_task(buyer.send(wallet.pay(await buyer.terms())))
        await eventually(sent)
        await chain.rpc("evm_mine")
        await asyncio.sleep(1)
        await shop.agrees(wallet, buyer, paid=[TOP_UP], credited=[])
    finally:
        await chain.rpc("evm_setAutomine", True)

    assert (await paying).status_code == 200
    assert await sent_count(chain) == before + 1
    await shop.agrees(wallet, buyer, paid=[TOP_UP])


async def test_a_top_up_too_small_to_cover_the_relayers_gas_is_refused(buyer):
    with refused("INVALID_INPUT", "from 10000 ($0.01)"):
        await buyer.top_up(amount="9999")
