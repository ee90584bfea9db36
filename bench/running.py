"""A real `revell serve` on loopback, for the fault scripts and the tests that need whole processes."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import httpx
import psutil

REVELL = Path(sys.executable).with_name("revell")


def wait_for(condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Still waiting after {seconds} seconds")
        time.sleep(0.03)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def postmaster(data_dir: Path) -> psutil.Process:
    return psutil.Process(int((data_dir / "postgres/postmaster.pid").read_text().split()[0]))


def gone(processes: Sequence[psutil.Process]) -> bool:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


class Service:
    """Keeps its data and log under `folder`, and takes no setting from the caller's environment."""

    def __init__(self, folder: Path, *, workers: int = 1, **settings: object) -> None:
        self.port, self.workers = free_port(), workers
        self.url = f"http://127.0.0.1:{self.port}"
        self.data_dir = Path(str(settings.setdefault("data_dir", folder / "data")))
        self.log = folder / f"serve-{self.port}.log"
        self.environment = {name: text for name, text in os.environ.items() if not name.startswith("REVELL_")}
        self.environment |= {f"REVELL_{name.upper()}": str(value) for name, value in settings.items()}

    def __enter__(self) -> Self:
        self.launch()
        try:
            self.wait_until_ready()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def launch(self) -> None:
        command = [str(REVELL), "serve", f"--port={self.port}", f"--workers={self.workers}"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)

    def wait_until_ready(self) -> None:
        with httpx.Client(base_url=self.url, trust_env=False, verify=False) as client:
            wait_for(lambda: self._is_ready(client))

    def _is_ready(self, client: httpx.Client) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"The server ended:\n{self.log.read_text()[-3000:]}")
        try:
            return client.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait()

    def family(self) -> list[psutil.Process]:
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def serving_processes(self) -> list[psutil.Process]:
        parent = psutil.Process(self.process.pid)
        return [child for child in parent.children() if "spawn_main" in str(child.cmdline())] or [parent]

    def command(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        line = [str(each) for each in (REVELL, *arguments)]
        return subprocess.run(line, env=self.environment, capture_output=True, text=True)

    def create_account(self, name: str) -> dict[str, str]:
        return dict(json.loads(self.command("account", "create", name, "--json").stdout))
