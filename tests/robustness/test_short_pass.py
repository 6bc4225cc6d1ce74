"""`make robustness` in small."""

import pytest
import uvloop

from tests.robustness import harness, report
from tests.robustness.cluster import TYPESCRIPT_WORKER
from tests.support.postgres import find_programs

needs_postgres = pytest.mark.skipif(not find_programs(), reason="PostgreSQL is not installed")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=needs_postgres)])
def test_faults_break_no_promise(database):
    languages = ("python", "typescript" if TYPESCRIPT_WORKER.exists() else "python") * 2
    settings = harness.Settings(
        database, seed=3, faults=40, runs=2000, time_limit=400, languages=languages
    )

    outcome = uvloop.run(harness.run(settings))

    assert not outcome.breaches, "\n".join(report.lines(outcome))
    assert report.faults_in_flight(outcome)
