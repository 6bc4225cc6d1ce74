import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from evalplane.conformance.checking import Outcome, check
from evalplane.conformance.scenarios import SCENARIOS

FLAWED = [sys.executable, str(Path(__file__).with_name("flawed_worker.py"))]
PATIENCE = 8

# Each flaw, the scenario that is meant for it, and a part of what that must say.
FLAWS = [
    ("skips-welcome", "hello", "before Welcome"),
    ("uses-first-version", "result", 'not {"text": "b", "version": {"number": 2}}'),
    ("swallows-errors", "error", "must end in an agent's error"),
    ("overclaims", "credit", "credit totals"),
    ("silent-when-idle", "heartbeat", "heartbeats while idle"),
    ("ignores-aborts", "abort", "Abort ends a run"),
    ("reports-aborted-runs", "abort", "after Abort"),
    ("never-times-out", "timeout", "time a run out"),
    ("changes-id", "reconnect", "changed on reconnecting"),
    ("forgets-claims", "reconnect", "the new Hello lists nothing"),
    ("never-resends", "reconnect", "unacknowledged result again"),
    ("leaves-on-drain", "drain", "exited with code 0; it was to reconnect"),
    ("ignores-attempt", "lost-lease", "(attempt 2) still to finish"),
    ("keeps-refused-results", "refused-result", "once its result is refused"),
    ("default-receive-limit", "large-payload", "receive limit of 64 MiB"),
    ("sends-any-size", "oversized-output", "stream ended"),
    ("retries-bad-key", "revoked-key", "reconnected after UNAUTHENTICATED"),
    ("leaves-before-ack", "goodbye", "stay until its result was acknowledged"),
]


def assert_passes(*command):
    assert list(check(command, SCENARIOS, 20)) == [Outcome(name) for name in SCENARIOS]


def test_python_worker_passes():
    worker = "worker evalplane.conformance.contract:obey --subject harness:conformance"
    assert_passes(sys.executable, "-m", "evalplane", *worker.split(), "--concurrency", "2")


def test_typescript_worker_passes(typescript):
    assert_passes("node", str(typescript / "conformance.js"))


def test_flawed_worker_passes_without_a_flaw():
    assert_passes(*FLAWED, "none")


def test_each_flaw_fails_the_scenario_meant_for_it():
    def play(flaw):
        name, scenario, _ = flaw
        (outcome,) = check([*FLAWED, name], [scenario], PATIENCE)
        return outcome.mistake or "passed"

    # Side by side, since some show only when the patience runs out.
    with ThreadPoolExecutor(8) as threads:
        said = dict(zip(FLAWS, threads.map(play, FLAWS), strict=True))

    assert {flaw: mistake for flaw, mistake in said.items() if flaw[2] not in mistake} == {}
    assert {scenario for _, scenario, _ in FLAWS} == set(SCENARIOS)
