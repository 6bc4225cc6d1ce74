import os
import shutil
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def typescript():
    """The folder of the TypeScript worker's scripts, built."""
    if not shutil.which("npm") and not os.environ.get("EVALPLANE_TEST_REQUIRE_NODE"):
        pytest.skip("NO NODE, so every test of the TypeScript worker was SKIPPED")
    scripts = ROOT / "examples" / "typescript_worker" / "dist"
    with FileLock(scripts / "build.lock"):
        subprocess.run(["make", "--silent", "typescript-worker"], cwd=ROOT, check=True)
    return scripts
