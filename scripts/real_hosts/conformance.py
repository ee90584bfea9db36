"""The scenarios of the MCP conformance suite that apply to a server with tools alone and text replies."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from scripts.real_hosts.programs import program
from scripts.real_hosts.scenario import Checks

DIRECT = [
    "server-initialize",
    "ping",
    "tools-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
]
RELAYED = ["tools-call-simple-text", "tools-call-error"]
# The suite sends no key, and calls the tools of its own example server. revell_forget fails without an id.
_STAND_INS = {b'"test_simple_text"': b'"revell_help"', b'"test_error_handling"': b'"revell_forget"'}


def conformance_checks(scratch: Path, home: Path, url: str, key: str) -> Checks:
    class Relay(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for theirs, ours in _STAND_INS.items():
                body = body.replace(theirs, ours)
            reply = httpx.post(f"{url}/mcp", content=body, headers={"Authorization": f"Bearer {key}"})
            self.send_response(reply.status_code)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(reply.content)

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    def passes(scenario: str, address: str) -> bool:
        command: list[str | Path] = [program(scratch, "node"), program(scratch, "conformance"), "server"]
        options = ["--url", f"{address}/mcp", "--scenario", scenario]
        with (home / f"{scenario}.log").open("w") as log:
            return not subprocess.call([*command, *options], env={"HOME": str(home)}, cwd=home, stdout=log)

    yield from ((scenario, passes(scenario, url)) for scenario in DIRECT)
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{relay.server_port}"
        yield from ((f"{scenario}, on one of our tools", passes(scenario, address)) for scenario in RELAYED)
        relay.shutdown()
