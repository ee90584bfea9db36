"""Real `revell` processes, for tests that need other settings, several workers, a restart or a kill."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile

import httpx

from tests.support.callers import Caller

REVELL = str(Path(sys.executable).with_name("revell"))
START_SECONDS = 120


def environment(**settings):
    """This process's environment, with only the given REVELL_ settings."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("REVELL_")}
    return clean | {f"REVELL_{name.upper()}": str(value) for name, value in settings.items()}


async def revell(*arguments, input=None, **settings):
    """Run a command to its end."""
    run = partial(
        subprocess.run,
        [REVELL, *arguments],
        env=environment(**settings),
        input=input,
        capture_output=True,
        text=True,
    )
    return await asyncio.to_thread(run)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass
class Served:
    url: str
    process: asyncio.subprocess.Process
    http: httpx.AsyncClient
    log_file: Path
    settings: dict

    @property
    def log(self):
        return self.log_file.read_text()

    def caller(self, key, account_id=None):
        return Caller(self.http, key, account_id)

    async def new_account(self):
        """An operator's account, as (agent, human)."""
        made = json.loads((await revell("account", "create", "test", "--json", **self.settings)).stdout)
        return self.caller(made["agent_key"], made["tenant_id"]), self.caller(
            made["human_key"], made["tenant_id"]
        )


async def until_ready(http, alive=lambda: True):
    async with asyncio.timeout(START_SECONDS):
        while alive():
            with suppress(httpx.TransportError):
                if (await http.get("/readyz")).is_success:
                    return True
            await asyncio.sleep(0.05)
    return False


@asynccontextmanager
async def serving(*, workers=1, port=None, **settings):
    """`async with serving(database_url=url, cooling_hours=1) as served:`"""
    port = port or free_port()
    with NamedTemporaryFile(prefix="revell-log-") as log:
        command = [REVELL, "serve", "--port", str(port), "--workers", str(workers)]
        process = await asyncio.create_subprocess_exec(
            *command, env=environment(**settings), stdout=log, stderr=log
        )
        try:
            async with httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", timeout=60) as http:
                served = Served(f"http://127.0.0.1:{port}", process, http, Path(log.name), settings)
                assert await until_ready(http, lambda: process.returncode is None), served.log
                yield served
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
            await process.wait()
