"""Verdicts on recorded solutions of four models, whose true order is known."""

import itertools
import json

import evalplane
from evalplane.v1.proposals_pb2 import PROPOSAL_STATE_PROMOTED

MODELS = ["6b_finetuning", "175b_finetuning", "6b_verification", "175b_verification"]


def test_worse_model_never_wins_and_verdicts_take_a_fifth_of_the_runs(endpoint, public_data):
    lines = (public_data / "gsm8k_model_solutions.jsonl").read_text().split("\n")
    rows = {row["question"]: row for row in map(json.loads, filter(None, lines))}
    accuracy = {m: sum(row[m]["is_correct"] for row in rows.values()) / len(rows) for m in MODELS}

    async def replay(run):
        correct = rows[run.item.input][run.version.content["model"]]["is_correct"]
        return evalplane.Result(output=None, scores={"correct": correct})

    spent = 0
    with evalplane.Client(endpoint.address, endpoint.api_key) as plane:
        for live, candidate in itertools.permutations(MODELS, 2):
            name = f"{live}-{candidate}"
            subject = f"harness:{name}"
            items = ({"input": question} for question in rows)
            plane.import_items(name, items, subject=subject, holdout_fraction=1)
            plane.create_version(subject, {"model": live}, live=True)
            with plane.eval_worker(subjects=[subject], run=replay, concurrency=64):
                submitted = plane.propose(subject, changes={"model": candidate}, title=name)
                proposal = plane.wait_for_proposal(submitted.id)

            gain = accuracy[candidate] - accuracy[live]
            if gain < 0 or gain > 0.1:
                assert (proposal.state == PROPOSAL_STATE_PROMOTED) == (gain > 0), proposal.reason
            spent += proposal.spent_runs

    share = spent / (12 * 2 * len(rows))
    print(f"the verdicts took {share:.1%} of the runs")
    assert share <= 0.2
