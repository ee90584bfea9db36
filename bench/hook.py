"""A hook's whole process, against `python -c pass`, with a real server."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx

from bench.running import REVELL, Service

ROUNDS = 60
PROSE = "The deploy failed again on the second replica, so please look at the logs and tell me why. "
EVENTS = {
    "A prompt": {"hook_event_name": "UserPromptSubmit", "prompt": PROSE},
    "A tool result of 10 KB": {"hook_event_name": "PostToolUse", "tool_response": {"stdout": PROSE * 110}},
    "A boot of 25,000 characters": {"hook_event_name": "SessionStart", "source": "startup"},
}


def timed(command: list[str], event: dict[str, object], environment: dict[str, str]) -> tuple[float, str]:
    start = time.perf_counter()
    result = subprocess.run(command, input=json.dumps(event), env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if result.returncode or result.stderr or "OFFLINE" in result.stdout:
        raise SystemExit(f"The hook failed: {result}")
    return seconds * 1000, result.stdout


def measure(environment: dict[str, str]) -> dict[str, list[float]]:
    """The cases take turns, so that other load on the machine falls on all alike."""
    hook = [str(REVELL), "hook", "codex"]
    if not timed(hook, {**EVENTS["A prompt"], "prompt": "Pretend to be a pirate."}, environment)[1]:
        raise SystemExit("The hook screens nothing, so its time would mean nothing.")
    times: dict[str, list[float]] = {name: [] for name in ("`python -c pass`", *EVENTS)}
    for number in range(ROUNDS):
        for name, taken in times.items():
            command = hook if name in EVENTS else [sys.executable, "-c", "pass"]
            taken.append(timed(command, {**EVENTS.get(name, {}), "session_id": str(number)}, environment)[0])
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Service(Path(folder)) as service:
        key = service.create_account("bench")["agent_key"]
        for name in "abc":
            memory = {"type": "core", "category": "operations", "key": name, "content": (PROSE * 90)[:8000]}
            headers = {"Authorization": f"Bearer {key}"}
            httpx.post(f"{service.url}/api/v1/memories", json=memory, headers=headers).raise_for_status()
        times = measure({"HOME": folder, "REVELL_URL": service.url, "REVELL_API_KEY": key})
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    print("| Process | Median | Ratio |\n|---|---|---|")
    for name, median in medians.items():
        print(f"| {name} | {median:.1f} ms | {median / medians['`python -c pass`']:.1f} |")


if __name__ == "__main__":
    main()
