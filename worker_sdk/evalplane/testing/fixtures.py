"""The pytest plugin's fixtures."""

from collections.abc import Iterator

import pytest

from evalplane import embedding
from evalplane.client import Client


@pytest.fixture
def evalplane_client(
    tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Client]:
    """An admin's client of a new, empty server, which `evalplane.Client()` also finds."""
    folder = tmp_path_factory.mktemp("evalplane")
    with embedding.embedded(embedding.ServerSettings(folder / "server")) as endpoint:
        monkeypatch.setenv("EVALPLANE_ADDRESS", endpoint.address)
        monkeypatch.setenv("EVALPLANE_API_KEY", endpoint.api_key)
        monkeypatch.setenv("EVALPLANE_CACHE_DIR", str(folder / "cache"))
        with Client() as client:
            yield client
