import pytest

from bench.protection_cases import default_embed


@pytest.fixture(scope="session")
def embed():
    return default_embed()
