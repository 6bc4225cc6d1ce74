"""One run, beside the other runs of its item."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from starlette.responses import Response

from evalplane.errors import NotFound
from evalplane.transcripts.messages import Remark, is_chat, remarks_in
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_DEV, AddItemsRequest, Item, NewItem
from evalplane.v1.traces_pb2 import ListTracesRequest
from evalplane_server.console.pages import datasets, traces
from evalplane_server.console.visit import Visit, record_file

# A call returns about 2 MiB of runs, or one larger run.
_MOST_CALLS = 4
_CHAT_CHARACTERS = 2_000_000


class Pair(NamedTuple):
    """An item, and the run of each arm that is shown for it."""

    item: Item
    baseline: pb.Run | None
    candidate: pb.Run | None
    regression: pb.Regression | None = None

    @classmethod
    def first_of(cls, runs: Sequence[pb.Run]) -> "Pair":
        baseline, candidate = (next(iter(arm), None) for arm in _by_arm(runs))
        return cls(runs[0].item, baseline, candidate)

    @classmethod
    def showing(cls, regression: pb.Regression, score: str, runs: Sequence[pb.Run]) -> "Pair":
        """The baseline's best trial and the candidate's worst."""
        better = 1 if regression.baseline > regression.candidate else -1

        def merit(run: pb.Run) -> tuple[bool, float]:
            value = next((one.value for one in run.scores if one.name == score), 0)
            return not run.agent_failed, better * value

        own = [run for run in runs if run.number in regression.runs]
        baseline, candidate = _by_arm([r for r in own if r.status != pb.RUN_STATUS_INVALID])
        best, worst = (
            max(baseline, key=merit, default=None),
            min(candidate, key=merit, default=None),
        )
        return cls(regression.item, best, worst, regression)


def _by_arm(runs: Sequence[pb.Run]) -> list[list[pb.Run]]:
    return [[run for run in runs if run.arm == arm] for arm in (pb.ARM_BASELINE, pb.ARM_CANDIDATE)]


async def runs_numbered(visit: Visit, experiment_id: int, numbers: Sequence[int]) -> list[pb.Run]:
    """Those that have finished, or the first few if they are huge."""
    request = pb.ListRunsRequest(
        id=experiment_id, numbers=numbers, unseal=visit.unseals, page_size=len(numbers)
    )
    runs: list[pb.Run] = []
    for _ in range(_MOST_CALLS if numbers else 0):
        listed = await visit.ask(request)
        runs += listed.runs
        if not listed.next_page_token:
            break
        request.page_token = listed.next_page_token
    return runs


async def show(visit: Visit, experiment_id: int, number: int) -> Response:
    experiment = (await visit.ask(pb.GetExperimentRequest(id=experiment_id))).experiment
    run = await _run(visit, experiment_id, number, visit.unseals)
    # An item's runs are consecutive, trial by trial, and either arm may go first.
    arms = 2 if experiment.HasField("baseline") else 1
    first = number - run.trial * arms
    near = [n for n in range(first - 1, first + experiment.trials * arms) if 0 <= n != number]
    others = await runs_numbered(visit, experiment_id, near)
    siblings = sorted(
        (one for one in (run, *others) if one.item.number == run.item.number),
        key=lambda one: (one.trial, -one.arm),
    )
    request = ListTracesRequest(experiment_id=experiment_id, run=number, unseal=visit.unseals)
    attempts = (await visit.ask(request)).traces
    latest = max(attempts, key=lambda trace: trace.run.attempt, default=None)
    reading = latest and await traces.read(visit, latest.id)
    return await visit.show(
        "run.html",
        experiment=experiment,
        run=run,
        siblings=siblings,
        pair=Pair.first_of([one for one in siblings if one.trial == run.trial]),
        traces={trace.run.attempt: trace for trace in attempts},
        reading=reading,
        remarks=(reading and reading.remarks) or _chat_in(run.output_json),
        datasets=await datasets.open_datasets(visit) if run.item.split == SPLIT_DEV else [],
    )


async def download(visit: Visit, experiment_id: int, number: int) -> Response:
    run = await _run(visit, experiment_id, number, visit.unseals)
    return await record_file(f"run-{number}", run)


async def add_to_dataset(visit: Visit, experiment_id: int, number: int) -> Response:
    # Never unsealed, or a holdout input could be copied to another subject's dev items.
    item = (await _run(visit, experiment_id, number, unseal=False)).item
    new = NewItem(id=item.id, input_json=item.input_json, split=SPLIT_DEV, tags=item.tags)
    if expected := datasets.expected_json(visit) or item.expected_json:
        new.expected_json = expected
    added = await visit.ask(AddItemsRequest(dataset=visit.form.get("dataset", ""), items=[new]))
    return datasets.after_adding(added.dataset, added.changes)


async def _run(visit: Visit, experiment_id: int, number: int, unseal: bool) -> pb.Run:
    request = pb.ListRunsRequest(id=experiment_id, numbers=[number], unseal=unseal)
    found: Sequence[pb.Run] = (await visit.ask(request)).runs
    if not found:
        raise NotFound(f"experiment {experiment_id} has no finished run {number}")
    return found[0]


def _chat_in(output_json: str) -> list[Remark]:
    """The output, or one of its fields, may be a list of messages."""
    if not 0 < len(output_json) <= _CHAT_CHARACTERS:
        return []
    output = json.loads(output_json)
    chats = filter(is_chat, output.values() if isinstance(output, dict) else [output])
    return list(remarks_in(next(chats, []), "assistant"))
