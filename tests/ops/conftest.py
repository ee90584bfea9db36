import asyncio
import re
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

from tests.support.servers import serving


@pytest.fixture(scope="package")
async def fleet(new_database, tmp_path_factory):
    """Two machines, of one worker and of two, that start at the same moment on one empty database."""
    settings = {
        "database_url": await new_database(),
        "data_dir": tmp_path_factory.mktemp("fleet"),
        "requests_per_minute": 200,
        "metrics_token": "scraper",
    }
    async with AsyncExitStack() as stack:
        starts = [stack.enter_async_context(serving(workers=workers, **settings)) for workers in (1, 2)]
        one, two = await asyncio.gather(*starts)
        keys = re.findall(r"Agent key +(\S+)", one.log + two.log)
        yield SimpleNamespace(one=one, two=two, settings=settings, first_keys=keys)
