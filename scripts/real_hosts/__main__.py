"""Run real agent frameworks against a mock model, and check what reaches it. Linux on x86-64, with npm."""

import argparse
import tempfile
from pathlib import Path

from bench.harness import Product, product
from scripts.real_hosts.conformance import conformance_checks
from scripts.real_hosts.hosts import DRIVERS
from scripts.real_hosts.model import MockModel
from scripts.real_hosts.scenario import Checks, Scenario


def checks_of(name: str, service: Product, scratch: Path) -> Checks:
    home = Path(tempfile.mkdtemp(prefix=f"home-{name}-", dir=scratch))
    print(f"\n{name}, in {home}", flush=True)
    agent = service.account()
    if name == "conformance":
        yield from conformance_checks(scratch, home, service.url, agent.key)
        return
    with MockModel() as model:
        yield from Scenario(DRIVERS[name](scratch, home, model), service.url, agent).checks()
        model.shutdown()


def main() -> None:
    names = [*DRIVERS, "conformance"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="a folder for the programs (2 GB) and their homes")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    failures = 0
    with product() as service:
        for name in options.only:
            for claim, holds in checks_of(name, service, options.scratch.resolve()):
                print(f"  {'ok    ' if holds else 'FAILED'}  {claim}", flush=True)
                failures += not holds
    raise SystemExit(f"{failures} failed." if failures else 0)


main()
