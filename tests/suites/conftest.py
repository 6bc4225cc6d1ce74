import os

import pytest

from evalplane.suites.sandbox import Sandbox, SandboxUnavailable


@pytest.fixture(scope="session")
def sandbox():
    """Bubblewrap."""
    sandbox = Sandbox()
    try:
        sandbox.require()
    except SandboxUnavailable as error:
        if os.environ.get("EVALPLANE_TEST_REQUIRE_SANDBOX"):
            raise
        pytest.skip(f"NO SANDBOX, so every test that needs one was SKIPPED: {error}")
    return sandbox


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "workspace"
    folder.mkdir()
    return folder
