import re
from contextlib import asynccontextmanager
from html import unescape

import httpx

PAGES = [
    f"/dashboard{path}"
    for path in (
        *("", "/boot", "/boot?is_post_compaction=true", "/memories", "/memories?types=core"),
        *("/memories/forgotten", "/review", "/signals", "/signals?include_dismissed=true"),
        *("/audit", "/credit", "/settings", "/privacy"),
    )
]


def new_client(server_url):
    # Loading certificates takes longer than most of these tests, and nothing here uses TLS.
    return httpx.AsyncClient(base_url=server_url, follow_redirects=True, timeout=60, verify=False)


async def sign_in(client, key):
    return await client.post("/dashboard/sign-in", data={"key": key})


@asynccontextmanager
async def signed_in(server_url, key):
    """A client that keeps cookies and follows redirects, as a browser would."""
    async with new_client(server_url) as client:
        assert (await sign_in(client, key)).url.path == "/dashboard"
        yield client


async def token_of(client):
    return re.search(r'name="token" value="(\w+)"', (await client.get("/dashboard/privacy")).text)[1]


async def submit(client, path, **fields):
    return await client.post(f"/dashboard/{path}", data={"token": await token_of(client)} | fields)


def said(response):
    """A page's text, without its markup."""
    return " ".join(unescape(re.sub("<[^>]*>", "", response.text)).split())


async def read(client, path=""):
    response = await client.get(f"/dashboard{path}")
    assert response.status_code == 200, said(response)
    return said(response)


async def sign_in_page(page, key, server_url=""):
    await page.goto(f"{server_url}/dashboard/sign-in")
    await page.get_by_label("Key", exact=True).fill(key)
    await page.keyboard.press("Enter")
    await page.wait_for_url("**/dashboard")
