import asyncio
import os
import signal
import subprocess

import httpx

from tests.payments.shop import PRICE, TOP_UP, eventually, note, shop_on, writes
from tests.payments.test_settlement import MEMORIES, assert_pending, in_flight


def kill_outright(process):
    listed = subprocess.run(["pgrep", "-P", str(process.pid)], capture_output=True, text=True, check=True)
    for process_id in (process.pid, *map(int, listed.stdout.split())):
        os.kill(process_id, signal.SIGKILL)


async def test_a_server_killed_in_mid_settlement_loses_nobodys_money(chain, lines, new_database):
    settings = {"database_url": await new_database(), "facilitator_url": lines.url, "settle_seconds": 3}
    wallets = [await chain.wallet() for _ in range(4)]
    async with shop_on(chain, **settings) as shop:
        landed, unsent, reserving, slow = buyers = [await shop.sign_up() for _ in wallets]
        terms = await landed.terms()
        await reserving.send(wallets[2].pay(terms))
        await reserving.until("credited")

        # The write waits for its account, so its document is killed with the price reserved.
        async with shop.sql.acquire() as blocker, blocker.transaction():
            await blocker.execute("SELECT FROM account WHERE id = $1 FOR UPDATE", reserving.account_id)
            requests = [asyncio.create_task(reserving.send(None, "/graphql", writes(5)))]
            await eventually(lambda: shop.sql.fetchval("SELECT held FROM balance WHERE held = $1", 5 * PRICE))
            payments = [wallet.pay(terms, lasting=120) for wallet in wallets[:2]]
            for buyer, payment in zip((landed, unsent), payments, strict=True):
                lines.asked.clear()
                requests.append(await in_flight(buyer, payment, lines))
            kill_outright(shop.served.process)
        assert isinstance((await asyncio.gather(*requests, return_exceptions=True))[0], httpx.TransportError)
        # Spares the test the half minute that an abandoned reservation lasts.
        await shop.sql.execute("UPDATE reservation SET expires_at = now()")
    await chain.submit(payments[0])
    lines.reset()

    async with shop_on(chain, **settings) as shop:
        landed, unsent, reserving, slow = (shop.customer(each.key, each.account_id) for each in buyers)
        for buyer, wallet in zip((landed, unsent, reserving), wallets, strict=False):
            await buyer.until("credited")
            await shop.agrees(wallet, buyer, paid=[TOP_UP])
        assert await reserving.texts() == []

        # While there is a server with a short time-out: a facilitator that outlasts it, and then settles.
        lines.facilitator, payment = "held", wallets[3].pay(terms)
        assert_pending(await slow.send(payment, MEMORIES, note()))
        lines.released.set()
        await slow.until("credited")
        assert (await slow.send(payment, MEMORIES, note())).status_code == 200
        await shop.agrees(wallets[3], slow, paid=[TOP_UP], charges=1)
