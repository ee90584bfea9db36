"""Keeps one key's flood from filling the queues that every other key waits in."""

import asyncio
from contextlib import ExitStack
from weakref import WeakValueDictionary

from starlette.types import ASGIApp, Receive, Scope, Send

AT_ONCE = 4
# A request that takes longer is waiting on something else, such as an upload or the chain.
TURN_SECONDS = 1.0


class Turns:
    """A worker runs a few requests for each key at a time. The rest wait, in order, behind their own key."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._lanes: WeakValueDictionary[bytes, asyncio.Semaphore] = WeakValueDictionary()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        header = next((value for name, value in scope.get("headers", ()) if name == b"authorization"), b"")
        if not (words := header.split()):
            await self.app(scope, receive, send)
            return
        lane = self._lanes.setdefault(words[-1], asyncio.Semaphore(AT_ONCE))
        await lane.acquire()
        with ExitStack() as turn:
            turn.callback(lane.release)
            turn.callback(asyncio.get_running_loop().call_later(TURN_SECONDS, turn.close).cancel)
            await self.app(scope, receive, send)
