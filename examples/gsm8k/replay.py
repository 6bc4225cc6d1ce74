"""Answers GSM8K problems with the solutions that a model gave, and grades them from their text."""

import json
import os
from pathlib import Path

with Path(os.environ["GSM8K_SOLUTIONS"]).open(encoding="utf-8") as lines:
    RECORDED = {row["question"]: row for row in map(json.loads, lines)}


def solve(run):
    return RECORDED[run.item.input][run.version.content["model"]]["solution"]


def grade(output, expected):
    return {"correct": final_answer(output) == final_answer(expected)}


def final_answer(solution):
    _, marker, answer = solution.rpartition("A:")
    return answer.replace(",", "").strip() if marker else None
