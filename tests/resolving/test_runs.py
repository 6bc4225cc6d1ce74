"""Inside a run, the subjects that the run does not name."""

import pytest

import evalplane
from evalplane.testing import RunFailed, call_run
from tests.support.postgres import free_port


@pytest.mark.parametrize(
    "use",
    [
        lambda plane: plane.resolve("harness:other", bootstrap=1),
        lambda plane: plane.register_workflow("desk", "made", 1),
    ],
)
def test_outage_with_no_known_version_is_an_infrastructure_error(use):
    with evalplane.Client(f"127.0.0.1:{free_port()}", "the-key") as offline:
        for _ in ("before production has offered the bootstrap", "after"):
            with pytest.raises(RunFailed) as failed:
                call_run(lambda run: use(offline).source)
            assert failed.value.kind == "infrastructure"
            assert use(offline).source == "bootstrap"


def test_subjects_that_a_run_does_not_find_are_not_kept(plane):
    def run(run):
        return [plane.resolve(f"harness:h{n}", bootstrap="code").content for n in range(2)]

    assert call_run(run).output == ["code", "code"]
    assert plane._resolver._follower.entries == {}

    plane.create_version("harness:h1", "live", live=True)
    assert call_run(run).output == ["code", "live"]
    assert list(plane._resolver._follower.entries) == ["harness:h1"]
