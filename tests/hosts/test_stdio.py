import json
import subprocess

import pytest
from mcp import Client, StdioServerParameters

from tests.support.servers import REVELL


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_official_client_stores_and_recalls_over_stdio(connected, clean_environment, mode):
    program = StdioServerParameters(command=REVELL, args=["mcp"], env=clean_environment())
    async with Client(program, mode=mode) as client:
        assert (client.protocol_version >= "2026") == (mode == "auto")
        assert "revell_boot" in [tool.name for tool in (await client.list_tools()).tools]
        await client.call_tool("revell_remember", {"type": "semantic", "content": "我明天去北京开会"})
        assert (
            "我明天去北京开会" in (await client.call_tool("revell_recall", {"query": "北京"})).content[0].text
        )


def test_with_the_server_down_each_request_gets_an_error_and_notifications_get_nothing(clean_environment):
    lines = 'nonsense\n\n{"jsonrpc":"2.0","method":"notifications/initialized"}\n'
    lines += '{"jsonrpc":"2.0","id":7,"method":"ping"}\n'
    result = subprocess.run(
        [REVELL, "mcp"], input=lines, env=clean_environment(), capture_output=True, text=True
    )
    errors = {reply["id"]: reply["error"] for reply in map(json.loads, result.stdout.splitlines())}
    assert (len(result.stdout.splitlines()), errors[None]["code"]) == (2, -32700)
    assert "could not be reached" in errors[7]["message"]
