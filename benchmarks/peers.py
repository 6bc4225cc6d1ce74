"""Calls the peers, each in its own environment."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def program(peer, name):
    return ROOT / f".venv-{peer}" / "bin" / name


def figure(peer, *arguments):
    command = [program(peer, "python"), "-m", f"benchmarks.{peer}_peer", *map(str, arguments)]
    return float(subprocess.check_output(command, cwd=ROOT))
