import os
import re
import subprocess

import pytest

from tests.support.processes import EVALPLANE


def test_demo_survives_a_kill_promotes_rejects_and_leaves_nothing_behind(tmp_path):
    done = subprocess.run(
        [*EVALPLANE, "demo"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )

    assert (done.returncode, done.stderr) == (0, "")
    story = " ".join(done.stdout.split())
    assert "no model and no API key" in story
    assert re.search(r" [1-9] runs? that the killed worker held", story)
    assert "Of 120 runs, 120 have exactly one result" in story
    assert re.search(r"Proposal 1 is promoted.*Proposal 2 is rejected", story)
    assert int(re.search(r"(\d+) of 800 runs were saved", story)[1]) > 400
    assert list(tmp_path.iterdir()) == []
    first, second = re.findall(r"pid (\d+)", story)
    for pid in (first, second):
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)
