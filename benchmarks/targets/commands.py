"""Whole commands, from a new process to its exit, beside Inspect AI's."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks import peers, plane, workload
from benchmarks.targets.row import Row

EVALPLANE = Path(sys.executable).with_name("evalplane")
INSPECT = peers.program("inspect", "inspect")
ITEMS = 100


def seconds(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(peers.ROOT)}
    return plane.timed(plane.output_of, arguments, cwd=folder, env=environment)[0]


def help_text(setting):
    def both():
        return [seconds(peers.ROOT, program, "--help") for program in (EVALPLANE, INSPECT)]

    both()  # compiles the bytecode
    ours, theirs = setting.medians(both)
    yield Row("`evalplane --help`", "s", ours, "`inspect --help`", theirs, ("≤", 0.5))


def our_experiment(folder):
    """No server is running. The dataset and the version are in the data directory already."""
    lines = (json.dumps({"input": workload.make_input(number)}) for number in range(ITEMS))
    (folder / "items.jsonl").write_text("\n".join(lines))
    (folder / "version.json").write_text("{}")
    *_, taken = (
        seconds(folder, EVALPLANE, *line.split())
        for line in (
            f"dataset import items.jsonl --name bench --subject {plane.SUBJECT}",
            f"version create {plane.SUBJECT} version.json",
            f"experiment run {plane.SUBJECT} --dataset bench --candidate 1"
            " --worker benchmarks.agents:async_run --out runs.jsonl",
        )
    )
    runs = map(json.loads, (folder / "runs.jsonl").read_text().splitlines())
    assert [run["status"] for run in runs] == ["completed"] * ITEMS
    return taken


def their_experiment(folder):
    shutil.copy(peers.ROOT / "benchmarks" / "inspect_peer.py", folder)
    line = f"eval inspect_peer.py -T runs={ITEMS} --model mockllm/model --display none"
    taken = seconds(folder, INSPECT, *line.split())
    (log,) = folder.glob("logs/*.eval")
    assert peers.figure("inspect", "stored", log) == ITEMS
    return taken


def cold_experiment(setting):
    def both():
        with tempfile.TemporaryDirectory() as folder:
            return our_experiment(Path(folder)), their_experiment(Path(folder))

    ours, theirs = setting.medians(both)
    what = f"`experiment run --worker` on {ITEMS} items, SQLite, no server running"
    yield Row(what, "s", ours, "`inspect eval`", theirs, ("≤", 0.5))
