import re

from tests.dashboard.planting import plant
from tests.dashboard.support import PAGES, read, said, signed_in, submit

MARKER = "zqleakmark"


async def pages_with_marker(client, paths):
    responses = {path: await client.get(path) for path in paths}
    assert max(each.status_code for each in responses.values()) < 500
    return {path for path, each in responses.items() if MARKER in f"{each.headers} {each.text}".lower()}


def test_these_tests_know_every_page(app):
    gets = {route.path for route in app.routes if "GET" in (getattr(route, "methods", None) or ())}
    fixed = {path for path in gets if path.startswith("/dashboard") and "{" not in path}
    assert fixed - {"/dashboard/sign-in"} == {path.partition("?")[0] for path in PAGES}


async def test_no_page_shows_the_agents_words_in_summary_mode_or_to_another_account(
    server, agent, human, stranger, as_human, as_agent
):
    paths = await plant(agent, human, MARKER)
    wordless = {"/dashboard/credit", "/dashboard/settings", "/dashboard/privacy"}
    assert await pages_with_marker(as_human, paths) == set(paths) - wordless

    await agent.set_visibility(mode="summary")
    assert await pages_with_marker(as_human, paths) == set()
    assert await pages_with_marker(as_agent, paths) == set(paths) - wordless
    async with signed_in(server, stranger.key) as other:
        assert await pages_with_marker(other, paths) == set()


async def test_summary_mode_explains_itself_on_every_page_with_no_error_or_blank(agent, human, as_human):
    paths = await plant(agent, human, MARKER)
    await agent.set_visibility(mode="summary")
    for path in set(paths) - {"/dashboard/credit"}:
        text = await read(as_human, path.removeprefix("/dashboard"))
        assert re.search("private|summary mode", text), path
        assert not re.search(r"\bNone\b|<words>", text), path


async def test_summary_mode_answers_a_search_the_same_whether_or_not_it_would_match(agent, as_human):
    memory = await agent.store("fern", type="core", category="tools", key="fern", tags=["fern"])
    await agent.set_visibility(mode="summary")
    answers = [
        await as_human.get("/dashboard/memories", params={name: word})
        for name in ("query", "contains", "tags")
        for word in ("fern", "moss")
    ]
    answers += [
        await submit(as_human, "export", format="jsonl"),
        await submit(as_human, "do/archive", memory_id=memory["id"]),
    ]
    ((status, text),) = {(answer.status_code, said(answer)) for answer in answers}
    assert (status, "keeps its words private" in text) == (403, True)
    assert await agent.texts() == ["fern"]


async def test_summary_mode_shows_only_the_step_out_reason_that_was_shared(agent, as_human):
    await agent.set_visibility(mode="summary")
    await agent.step_out(reason="for me")
    await agent.step_out(reason="for you", share_reason=True)
    for path in ("", "/signals", "/audit"):
        assert re.findall("for me|for you", await read(as_human, path)) == ["for you"]
