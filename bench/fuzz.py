"""Runs schemathesis against the OpenAPI description and the GraphQL schema, and counts server errors."""

import argparse
import asyncio
import subprocess
import sys
from tempfile import TemporaryDirectory

from prometheus_client.parser import text_string_to_metric_families

from bench.harness import Client, Product, print_table, product
from tests.payments.chain import dev_chain

SCHEMATHESIS = ["uv", "tool", "run", "--quiet", "schemathesis@4.32.5", "run"]
TOKEN = "fuzz"
# These can end the key that the run depends on, so they get a run of their own.
LAST = "^DELETE /api/v1/(account|keys/.*)$|^Mutation.(deleteAccount|revokeKey)$"
CHECKS = {
    "/openapi.json": "not_a_server_error,response_schema_conformance,content_type_conformance",
    # Its own check takes every refusal in a GraphQL reply for a failure. The server's counters can tell.
    "/graphql": "content_type_conformance",
}


def count(served: Product) -> tuple[int, int]:
    """Requests so far, and server errors: those inside a 200 reply too."""
    text = Client(served.port, TOKEN).request("GET", "/metrics").decode()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    requests = [each for each in samples if each.name == "revell_request_seconds_count"]
    refusals = [each for each in samples if each.name == "revell_refusals_total"]
    by_status = sum(each.value for each in requests if int(each.labels["status"]) >= 500)
    by_code = sum(each.value for each in refusals if each.labels["code"] in ("INTERNAL", "UNAVAILABLE"))
    return int(sum(each.value for each in requests)), int(max(by_status, by_code))


def fuzz(served: Product, path: str, examples: int, seed: int) -> tuple[int, int, int]:
    agent, before, failed_runs = served.account(), count(served), 0
    agent.rest("POST", "/memories", type="working", key="job", content="Painting the hull.")
    for key, choice in [(agent.key, "exclude"), (agent.human_key, "exclude"), (agent.key, "include")]:
        options = {
            "header": f"Authorization: Bearer {key}",
            "url": served.url + path.removesuffix("/openapi.json"),
            f"{choice}-name-regex": LAST,
            "checks": CHECKS[path],
            "max-examples": examples,
            "seed": seed,
            "suppress-health-check": "all",
            "warnings": "off",
        }
        command = [
            *SCHEMATHESIS,
            served.url + path,
            *(f"--{name}={value}" for name, value in options.items()),
        ]
        with TemporaryDirectory() as scratch:
            failed_runs += bool(subprocess.call(command, cwd=scratch, stdout=sys.stderr))
    after = count(served)
    return after[0] - before[0], after[1] - before[1], failed_runs


async def fuzz_both(examples: int, seed: int) -> dict[str, tuple[int, int, int]]:
    async with dev_chain() as chain:
        with product(metrics_token=TOKEN, **chain.settings) as served:
            return {path: await asyncio.to_thread(fuzz, served, path, examples, seed) for path in CHECKS}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=int, nargs="?", default=25, help="for each operation and key")
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    results = asyncio.run(fuzz_both(asked.examples, asked.seed))
    header = ["Schema", "Requests", "Server errors", "Runs that failed a check"]
    print_table("schemathesis", header, [[path, *result] for path, result in results.items()])
    sys.exit(any(errors or failed for _, errors, failed in results.values()))
