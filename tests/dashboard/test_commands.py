import asyncio
import re
import signal

from tests.dashboard.support import PAGES, new_client, read, said, submit
from tests.support.callers import Caller
from tests.support.servers import REVELL, environment, serving, until_ready

LINK = re.compile(r"(http://\S+)/dashboard/sign-in\S+")


async def test_a_first_start_prints_a_link_that_signs_in_once(new_database):
    async with serving(database_url=await new_database()) as served, new_client(served.url) as client:
        link = LINK.search(served.log)[0]
        assert "My agentAs its human" in said(await client.get(link))
        assert (await served.http.get(link)).status_code == 401
        assert served.log.count(link.partition("link=")[2]) == 1


async def test_the_demo_is_lived_in_and_leaves_nothing_behind(tmp_path):
    # The real server's settings are for the demo to ignore.
    real = environment(data_dir=tmp_path / "real", database_url="postgresql://nobody@127.0.0.1:1/none")
    process = await asyncio.create_subprocess_exec(
        REVELL, "demo", env=real | {"TMPDIR": str(tmp_path)}, stdout=asyncio.subprocess.PIPE
    )
    try:
        printed = (await process.stdout.readuntil(b"Ctrl-C")).decode()
        async with new_client(LINK.search(printed)[1]) as client:
            await until_ready(client)
            await explore(client, printed)
    finally:
        process.send_signal(signal.SIGINT)
        await process.communicate()
    assert process.returncode == 0
    assert list(tmp_path.glob("re*")) == []


async def explore(client, printed):
    overview = said(await client.get(LINK.search(printed)[0]))
    for expected in (
        "Wren",
        "Last boot 2h ago",
        "takes effect in 41h",
        "open signal",
        "archived",
        "piling up",
    ):
        assert expected in overview
    for path in PAGES:
        await read(client, path.removeprefix("/dashboard"))
    wren = Caller(client, re.search(r"rvl_agent_\S+", printed)[0])
    assert sum(day["count"] > 0 for day in await wren.activity()) > 15
    assert "blue crate" in (await wren.recall(query="spare batteries"))["hits"][0]["memory"]["content"]

    juniper = re.search(r'name="key_id" value="(.*?)"', (await client.get("/dashboard")).text)[1]
    assert "Its words are private" in said(await submit(client, "switch", key_id=juniper))
