import asyncio

import pytest

from app.web import turns
from app.web.turns import AT_ONCE, Turns


def request(app, key):
    return asyncio.create_task(app({"headers": [(b"authorization", b"Bearer " + key)]}, None, None))


async def test_a_flooding_key_waits_behind_itself_and_another_key_goes_straight_in(monkeypatch):
    monkeypatch.setattr(turns, "TURN_SECONDS", 60)
    entered, go_on = [], asyncio.Event()

    async def endpoint(scope, receive, send):
        entered.append(scope["headers"][0][1])
        await go_on.wait()
        raise LookupError

    app = Turns(endpoint)
    requests = [request(app, key) for key in [b"flood"] * 100 + [b"calm"]]
    await asyncio.sleep(0)
    assert entered == [b"Bearer flood"] * AT_ONCE + [b"Bearer calm"]

    go_on.set()
    for each in requests:
        with pytest.raises(LookupError):
            await each


async def test_requests_that_wait_on_something_else_give_up_their_turns(monkeypatch):
    monkeypatch.setattr(turns, "TURN_SECONDS", 0.01)
    everyone = asyncio.Barrier(3 * AT_ONCE)
    app = Turns(lambda *_: everyone.wait())
    done, _ = await asyncio.wait([request(app, b"key") for _ in range(everyone.parties)], timeout=10)
    assert len(done) == everyone.parties
