"""An experiment's progress, figures and items."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from itertools import groupby
from typing import Any

from starlette.responses import Response, StreamingResponse

from evalplane.errors import InvalidInput
from evalplane.run_csv import RunCsv
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT
from evalplane_server.console.pages.runs import Pair, runs_numbered
from evalplane_server.console.visit import Visit, attachment, go_to

_ROWS = 50
_ITEMS = 10
_RUNS_OF_AN_ITEM = 20
_SCORES = 8
_STATUSES = {
    "runs": pb.RUN_STATUS_UNSPECIFIED,
    "failed": pb.RUN_STATUS_FAILED,
    "invalid": pb.RUN_STATUS_INVALID,
}


async def show_all(visit: Visit) -> Response:
    request = pb.ListExperimentsRequest(
        subject=visit.asked("subject"), page_size=_ROWS, page_token=visit.asked("page")
    )
    return await visit.show("experiments.html", listed=await visit.ask(request))


async def show(visit: Visit, experiment_id: int) -> Response:
    answer = await visit.ask(pb.GetReportRequest(id=experiment_id, unseal=visit.unseals))
    experiment, report = answer.experiment, answer.report
    tabs = [*(("regressions", "items") if experiment.HasField("baseline") else ()), *_STATUSES]
    tab = visit.asked("show") if visit.asked("show") in tabs else tabs[0]
    is_sealed = experiment.split == SPLIT_HOLDOUT and not visit.unseals
    if is_sealed:
        shown = {}
    elif tab == "regressions":
        shown = await _regressions(visit, experiment, report)
    else:
        shown = await _runs(visit, experiment, tab)
    scores = _scores(report)
    steers = not experiment.HasField("proposal_id") and (
        experiment.split != SPLIT_HOLDOUT or visit.is_admin
    )
    return await visit.show(
        "experiment.html",
        experiment=experiment,
        report=report,
        scores=scores,
        main_scores=_main_scores(scores),
        tabs=tabs,
        tab=tab,
        is_sealed=is_sealed,
        steers=steers,
        **shown,
    )


def _scores(report: pb.Report) -> list[tuple[str, Any, Any, Any]]:
    """Each score's name, baseline, candidate and comparison. Those of the most items go first."""
    baseline, candidate = (
        {score.name: score for score in arm.scores} for arm in (report.baseline, report.candidate)
    )
    comparisons = {comparison.score: comparison for comparison in report.comparisons}
    either = baseline | candidate
    return [
        (name, baseline.get(name), candidate.get(name), comparisons.get(name))
        for name in sorted(either, key=lambda name: -either[name].items)
    ]


def _main_scores(scores: list[tuple[str, Any, Any, Any]]) -> int:
    """How many to show unasked. Of many, such as a suite's checks, most are of one item each."""
    if len(scores) <= _SCORES:
        return len(scores)
    items = [(candidate or baseline).items for _, baseline, candidate, _ in scores[:_SCORES]]
    return sum(2 * count >= items[0] for count in items)


async def _regressions(visit: Visit, experiment: pb.Experiment, report: pb.Report) -> Any:
    request = pb.ListRegressionsRequest(
        id=experiment.id,
        score=visit.asked("score"),
        unseal=visit.unseals,
        page_size=_ITEMS,
        page_token=visit.asked("page"),
    )
    try:
        listed = await visit.ask(request)
    except InvalidInput:
        if request.score or not report.comparisons:
            raise
        # There are several scores, and the policy names none.
        request.score = max(report.comparisons, key=lambda one: (one.pairs, one.losses)).score
        listed = await visit.ask(request)
    numbers = [number for one in listed.regressions for number in one.runs[:_RUNS_OF_AN_ITEM]]
    runs = await runs_numbered(visit, experiment.id, numbers)
    pairs = [Pair.showing(regression, listed.score, runs) for regression in listed.regressions]
    return {"listed": listed, "pairs": pairs}


async def _runs(visit: Visit, experiment: pb.Experiment, tab: str) -> Any:
    request = pb.ListRunsRequest(
        id=experiment.id,
        status=_STATUSES.get(tab, pb.RUN_STATUS_UNSPECIFIED),
        unseal=visit.unseals,
        page_size=2 * experiment.trials * _ITEMS if tab == "items" else _ROWS,
        page_token=visit.asked("page"),
    )
    listed = await visit.ask(request)
    by_item = groupby(listed.runs, lambda run: run.item.number)
    return {"listed": listed, "pairs": [Pair.first_of(list(runs)) for _, runs in by_item]}


async def export(visit: Visit, experiment_id: int) -> Response:
    answer = await visit.ask(pb.GetReportRequest(id=experiment_id, unseal=visit.unseals))
    table = RunCsv.for_report(answer.report)
    request = pb.ExportRunsRequest(id=experiment_id, unseal=visit.unseals)
    # A refusal must come before the status line does.
    await visit.ask(pb.ListRunsRequest(id=experiment_id, unseal=visit.unseals, page_size=1))

    async def chunks() -> AsyncIterator[bytes]:
        yield table.header()
        async with contextlib.aclosing(visit.api.stream(request, visit.caller)) as batches:
            async for batch in batches:
                yield await asyncio.to_thread(table.rows, batch.runs)

    return Download(chunks(), 200, attachment(f"experiment-{experiment_id}.csv"), "text/csv")


class Download(StreamingResponse):
    """Closes its source when the browser goes, so that the key's turn ends at once."""

    async def __call__(self, *asgi: Any) -> None:
        async with contextlib.aclosing(self.body_iterator):  # type: ignore[type-var]
            await super().__call__(*asgi)


async def cancel(visit: Visit, experiment_id: int) -> Response:
    await visit.ask(pb.CancelExperimentRequest(id=experiment_id))
    return go_to(f"/experiments/{experiment_id}")


async def resume(visit: Visit, experiment_id: int) -> Response:
    await visit.ask(pb.ResumeExperimentRequest(id=experiment_id))
    return go_to(f"/experiments/{experiment_id}")
