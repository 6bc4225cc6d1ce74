"""Replays recorded tau-bench trials. A version says which recorded trial comes first."""

import json
import os
from pathlib import Path

import evalplane

text = Path(os.environ["TAU_BENCH_TRIALS"]).read_text(encoding="utf-8").strip()
rows = json.loads(text) if text.startswith("[") else map(json.loads, text.split("\n"))
REWARDS = {(row["task_id"], row["trial"]): row["reward"] for row in rows}


def converse(run):
    trial = run.version.content["first_trial"] + run.trial
    reward = REWARDS[run.item.input, trial]
    return evalplane.Result(output={"recorded_trial": trial}, scores={"reward": reward})
