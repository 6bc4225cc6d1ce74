import json
import re
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

from tests.cli.reading import read_until
from tests.support.processes import EVALPLANE

AGENTS = Path(__file__).with_name("agents.py")
RUN = "experiment run harness:sums --dataset sums --candidate 2 --baseline 1"


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_report_shows_counts_difference_cost_and_what_to_do_next(cli, sums):
    printed = cli(RUN, "--worker", f"{AGENTS}:scored")

    assert printed.code == 0
    assert re.search(r"baseline v1 +12 of 12 +1\.0000", printed.out)
    assert re.search(r"candidate v2 +6 of 12 +0\.5000", printed.out)
    assert re.search(r"difference -0\.5000 \[.*\]: 0 wins, 6 losses, 6 ties", printed.out)
    assert re.search(r"tokens +candidate v2 +120 +120 +120 +1,440 +12", printed.out)
    assert re.search(r"cost, \$ +candidate v2 +0\.000012 ", printed.out)
    assert "  evalplane experiment regressions 1\n" in printed.out
    assert cli("experiment show 1").out == printed.out


def test_several_trials_show_pass_k_and_no_count(cli, sums):
    report = cli(RUN, "--trials", 3, "--worker", f"{AGENTS}:scored").out

    assert re.search(r"pass\^1 +pass\^2 +pass\^3\n", report)
    assert "passed" not in report


def test_forgotten_grader_is_pointed_out(cli, sums):
    assert "No run has a score" in cli(RUN, "--worker", f"{AGENTS}:add_one").out


def test_json_is_alone_on_stdout_and_unmeasured_is_null(cli, sums):
    printed = cli(RUN, "--json", "--worker", f"{AGENTS}:add_one", "--grade", f"{AGENTS}:grade")

    experiment, report = printed.json["experiment"], printed.json["report"]
    assert "thinking" in printed.err
    assert (experiment["id"], experiment["state"], experiment["split"]) == (1, "done", "dev")
    assert experiment["timeout_seconds"] == 600
    assert report["candidate"]["tokens"] is None
    assert report["comparisons"][0]["finding"] == "worse"


def test_out_has_a_line_per_run_with_its_error(cli, sums):
    printed = cli(RUN, "--out", "runs.jsonl", "--worker", f"{AGENTS}:not_json_on_three")

    runs = {(run["arm"], run["input"]): run for run in lines_of("runs.jsonl")}
    assert len(runs) == 24
    good, bad = runs["candidate", 2], runs["candidate", 3]
    assert (good["output"], good["expected"], good["scores"]) == (3, 3, {"correct": 1})
    assert (good["status"], good["attempts"], good["error"]) == ("completed", 1, None)
    assert good["usage"]["input_tokens"] == 100
    assert (bad["status"], bad["output"], bad["error"]["kind"]) == ("failed", None, "agent")
    assert "evalplane experiment runs 1 --status failed" in printed.out
    assert "not JSON" in cli("experiment runs 1 --status failed").out
    assert cli("experiment export 1").out == Path("runs.jsonl").read_text()


def test_regressions_show_both_outputs(cli, sums):
    cli(RUN, "--worker", f"{AGENTS}:scored")

    assert re.search(
        r"from 1 to 0\n +input +7\n +expected +8\n +baseline +8\n +candidate +-1\n",
        cli("experiment regressions 1").out,
    )
    worse = cli("experiment regressions 1 --json").json
    assert sorted(regression["item"]["input"] for regression in worse) == [1, 3, 5, 7, 9, 11]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"--worker {AGENTS}:scored --out nowhere/runs.jsonl", "cannot write nowhere/runs.jsonl"),
        (f"--worker {AGENTS}:scored --split holdout --out runs.jsonl", "add --unseal"),
        (f"--worker {AGENTS}:missing --out runs.jsonl", 'no function "missing"; it has add_one'),
        ("--worker nothing.here:answer", 'no module "nothing.here"'),
        ("--worker agent", "must be MODULE:FUNCTION"),
        ("--worker broken:answer", "KeyError: 'MODEL_KEY' (broken.py, line 2)"),
    ],
)
def test_what_would_fail_later_is_refused_before_anything_is_spent(cli, sums, options, message):
    Path("broken.py").write_text("settings = {}\nsettings['MODEL_KEY']\n")

    assert message in cli(f"{RUN} {options}").error
    assert list(sums.list_experiments()) == []
    assert not Path("runs.jsonl").exists()


@pytest.mark.parametrize(
    "options",
    ["--worker a:b --pool p", "--grade a:b", "--detach --out f", "--timeout soon", "--trials 0"],
)
def test_options_that_cannot_work_are_usage_errors(cli, options):
    assert cli(f"{RUN} {options}").code == 2


def test_paused_experiment_exits_1_says_why_and_resumes(cli, sums):
    paused = cli(RUN, "--worker", f"{AGENTS}:provider_down")

    assert paused.code == 1
    assert "is paused" in paused.out
    assert "the provider is down" in " ".join(paused.out.split())
    assert "evalplane experiment resume 1 --worker" in paused.out
    assert "add --worker" in cli("experiment resume 1").error
    resumed = cli("experiment resume 1 --json --worker", f"{AGENTS}:scored").json
    assert resumed["report"]["baseline"]["scores"][0]["mean"] == 1


def test_detached_experiment_can_be_listed_cancelled_and_watched(cli, sums):
    assert cli(RUN, "--detach").out == "1\n"
    assert re.search(r"1 +harness:sums +v2 vs v1 +sums +running +0/24", cli("experiment list").out)
    assert cli("experiment cancel 1 --json").json["state"] == "cancelled"
    assert cli("experiment watch 1").code == 1


def test_ctrl_c_keeps_the_run_in_flight_and_prints_the_command_that_goes_on(cli, sums):
    command = [*EVALPLANE, *RUN.split(), "--worker", f"{AGENTS}:on_cue", "--concurrency", "1"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        read_until(process.stderr, "Experiment 1", "begun")
        process.send_signal(signal.SIGINT)
        read_until(process.stderr, "Finishing the runs in flight")
        process.stdin.close()
        go_on = process.stderr.readlines()[-1]
    kept = {run.number: run.finished_at for run in sums.list_runs(1)}

    assert process.returncode == 130
    assert 0 < len(kept) < 24
    done = subprocess.run([*EVALPLANE, *shlex.split(go_on)[1:]], input=b"", capture_output=True)
    assert done.returncode == 0
    assert done.stderr.count(b"begun") == 24 - len(kept)
    assert {run.number: run.finished_at for run in sums.list_runs(1)}.items() > kept.items()


def test_second_ctrl_c_gives_a_stuck_run_back(sums):
    command = [*EVALPLANE, *RUN.split(), "--worker", f"{AGENTS}:stuck"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        read_until(process.stderr, "Experiment 1", "begun")
        process.send_signal(signal.SIGINT)
        read_until(process.stderr, "Finishing the runs in flight")
        process.send_signal(signal.SIGINT)
        read_until(process.stderr, "evalplane experiment resume 1")

    assert process.returncode == 130
    assert not any(worker.claims for worker in sums.list_workers())


def test_worker_command_serves_is_listed_and_drains_on_sigterm(cli, sums):
    command = [*EVALPLANE, "worker", "agents:scored", "--subject", "harness:sums", "--json"]
    with subprocess.Popen(
        [*command, "--worker-id", "laptop"],
        cwd=AGENTS.parent,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            assert cli(RUN).code == 0
            assert "laptop" in cli("worker list").out
        finally:
            process.terminate()
        summary = json.load(process.stdout)

    assert (process.returncode, summary) == (0, {"claimed": 24, "completed": 24, "failed": 0})


def test_awkward_items_come_back_unchanged(cli, endpoint, use_server, public_data):
    def exactly(rows, *keys):
        """As text, since Python takes 0, 0.0 and False for equal and ignores key order."""
        return sorted(json.dumps({key: row[key] for key in keys if key in row}) for row in rows)

    use_server(endpoint)
    source = public_data / "awkward_items.jsonl"
    given = [json.loads(line) for line in source.read_bytes().splitlines()]
    Path("v.json").write_text("{}")
    cli("dataset import --name odd --subject harness:odd", source)
    cli("version create harness:odd v.json")

    run = "experiment run harness:odd --dataset odd --candidate 1 --out runs.jsonl --worker"
    assert cli(run, f"{AGENTS}:echo").code == 0

    runs = lines_of("runs.jsonl")
    exported = [json.loads(line) for line in cli("dataset export odd").out.splitlines()]
    for rows in (runs, exported, cli("dataset items odd --json").json):
        assert exactly(rows, "input", "expected") == exactly(given, "input", "expected")
    assert exactly([{"input": run["output"]} for run in runs], "input") == exactly(given, "input")
