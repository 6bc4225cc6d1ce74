import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import environment_for

EXAMPLES = Path(__file__).parents[2] / "examples"


def shell(*command, cwd, env=os.environ):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=cwd, env=env | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def bounds(estimate):
    return pytest.approx((estimate["interval"]["low"], estimate["interval"]["high"]), abs=1e-4)


def test_gsm8k_reads_458_against_515_of_1319(endpoint, public_data, tmp_path):
    solutions = public_data / "gsm8k_model_solutions.jsonl"

    report = shell(
        EXAMPLES / "gsm8k/run.sh", solutions, cwd=tmp_path, env=environment_for(endpoint)
    )

    assert re.search(r"baseline v1 +458 of 1,319 +0\.3472 +\[0\.3220, 0\.3733\] +0 +0\n", report)
    assert re.search(r"candidate v2 +515 of 1,319 +0\.3904 +\[0\.3645, 0\.4171\] +0 +0\n", report)
    assert "+0.0432 [0.0151, 0.0715]: 209 wins, 152 losses" in report
    assert max(map(len, report.split("\n"))) <= 80


def test_tau_bench_gives_pass_k_and_no_difference_from_itself(endpoint, public_data, tmp_path):
    trials = public_data / "tau_bench_airline_gpt4o.jsonl"

    printed = shell(
        EXAMPLES / "tau_bench/run.sh", trials, "--json", cwd=tmp_path, env=environment_for(endpoint)
    )

    alone, against_itself = (json.loads(line)["report"] for line in printed.splitlines())
    (reward,) = alone["candidate"]["scores"]
    assert (reward["items"], alone["candidate"]["runs"]) == (50, 200)
    assert reward["pass_k"] == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
    assert bounds(reward) == (0.32534, 0.52549)
    (comparison,) = against_itself["comparisons"]
    assert comparison["difference"] == pytest.approx(-0.02)
    assert bounds(comparison) == (-0.10572, 0.08227)
    assert comparison["finding"] == "unclear"


def test_quickstart_runs_as_its_readme_says_with_no_server(tmp_path):
    copy = tmp_path / "quickstart"
    shutil.copytree(EXAMPLES / "quickstart", copy, ignore=shutil.ignore_patterns(".evalplane"))
    (commands,) = re.findall(r"```sh\n(.*?)```", (copy / "README.md").read_text(), re.DOTALL)

    printed = shell("sh", "-ec", commands, cwd=copy)

    assert re.search(r"baseline v1 +22 of 40", printed)
    assert re.search(r"candidate v2 +34 of 40", printed)
    assert "Do you sell birthday cards?" in printed
    assert "Proposal 1 is promoted" in printed
