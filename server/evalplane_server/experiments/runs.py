"""Reading finished runs."""

import json
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from typing import Any

from sqlalchemy import bindparam, func, literal_column, select

from evalplane.errors import InvalidInput
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.datasets_pb2 import Item
from evalplane.v1.runs_pb2 import RunError, Score, Usage
from evalplane_server.access import Sight
from evalplane_server.datasets import items
from evalplane_server.datasets.tables import items as item_table
from evalplane_server.db import Database, Row, Transaction, keyed
from evalplane_server.experiments import catalog
from evalplane_server.experiments.plan import CANDIDATE, Layout
from evalplane_server.experiments.tables import failed_attempts, planned_items, runs
from evalplane_server.fields import timestamp
from evalplane_server.paging import LARGEST_SIZE, Page

_PLANNED = keyed(planned_items, "experiment", "positions")
_IS_ITS_ITEM = item_table.c.id == planned_items.c.item_id
_SIZES = select(planned_items.c.position, item_table.c.size).where(_PLANNED, _IS_ITS_ITEM)
_ITEMS = select(planned_items.c.position, *items.MESSAGE_COLUMNS).where(_IS_ITS_ITEM)
_SCATTERED_ITEMS = _ITEMS.where(_PLANNED)
_ITEMS_IN_A_ROW = _ITEMS.where(
    planned_items.c.experiment_id == bindparam("experiment"),
    planned_items.c.position.between(bindparam("first"), bindparam("last")),
)


def item_sizes(tx: Transaction, experiment: Row, positions: set[int]) -> dict[int, int]:
    return tx.mapping(_SIZES, experiment=experiment.id, positions=list(positions))


def item_numbers(tx: Transaction, experiment: Row, numbers: Sequence[int]) -> dict[int, int]:
    """By run."""
    positions = {number: Layout.of(experiment).locate(number)[0] for number in numbers}
    query = select(planned_items.c.position, planned_items.c.item_id).where(_PLANNED)
    found = tx.mapping(query, experiment=experiment.id, positions=list(positions.values()))
    return {number: found[position] for number, position in positions.items()}


def scores_by_attempt(
    tx: Transaction, experiment: Row, numbers: Sequence[int]
) -> dict[tuple[int, int], list[Score]]:
    """For a caller that has applied the seal."""
    query = select(runs.c.number, runs.c.attempt, runs.c.scores_json, runs.c.comments_json).where(
        keyed(runs, "experiment", "numbers")
    )
    rows = tx.all(query, experiment=experiment.id, numbers=numbers)
    return {(row.number, row.attempt): _scores(row) for row in rows}


def items_at(
    tx: Transaction, sight: Sight, experiment: Row, positions: set[int]
) -> dict[int, Item]:
    sight.require(experiment.split, f"the items of experiment {experiment.id}")
    first, last = min(positions, default=0), max(positions, default=0)
    if last - first + 1 == len(positions):
        rows = tx.all(_ITEMS_IN_A_ROW, experiment=experiment.id, first=first, last=last)
    else:
        rows = tx.all(_SCATTERED_ITEMS, experiment=experiment.id, positions=list(positions))
    return {row[0]: items.message(row[1:]) for row in rows}


def list_runs(tx: Transaction, sight: Sight, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
    experiment = catalog.find(tx, sight.project_id, request.id)
    sight.require(experiment.split, f"the runs of experiment {experiment.id}")
    layout = Layout.of(experiment)
    numbers, token = _page_of_numbers(tx, experiment, request)
    found = items_at(tx, sight, experiment, {layout.locate(number)[0] for number in numbers})

    def on_page(table: Any) -> Sequence[Row]:
        query = select(table).where(keyed(table, "experiment", "numbers"))
        in_order = query.order_by(table.c.number, table.c.attempt)
        return tx.all(in_order, experiment=experiment.id, numbers=numbers)

    failures = defaultdict(list)
    for row in on_page(failed_attempts):
        failures[row.number].append(_failed_attempt(row))
    response = pb.ListRunsResponse(next_page_token=token)
    for row in on_page(runs):
        position, arm, trial = layout.locate(row.number)
        response.runs.add(
            number=row.number,
            arm=pb.ARM_CANDIDATE if arm == CANDIDATE else pb.ARM_BASELINE,
            trial=trial,
            item=found[position],
            status=row.status,
            attempts=row.attempt,
            agent_failed=row.agent_failed,
            output_json=row.output_json,
            scores=_scores(row),
            usage=usage_of(row),
            seconds=row.seconds,
            failed_attempts=failures.get(row.number),
            worker_id=row.worker,
            code_revision=row.code_revision,
            finished_at=timestamp(row.finished_at),
        )
    return response


async def export(
    db: Database, sight: Sight, experiment_id: int
) -> AsyncIterator[pb.ExportRunsResponse]:
    request = pb.ListRunsRequest(id=experiment_id, page_size=LARGEST_SIZE)
    while True:
        page = await db.read(list_runs, sight, request)
        yield pb.ExportRunsResponse(runs=page.runs)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def _page_of_numbers(
    tx: Transaction, experiment: Row, request: pb.ListRunsRequest
) -> tuple[list[int], str]:
    """Choose the page by sizes alone, so that large runs are not loaded only to be left out."""
    if len(request.numbers) > LARGEST_SIZE:
        raise InvalidInput(f"ask for at most {LARGEST_SIZE:,} runs by number")
    error_size = select(func.sum(func.length(failed_attempts.c.message))).where(
        failed_attempts.c.experiment_id == runs.c.experiment_id,
        failed_attempts.c.number == runs.c.number,
    )
    query = select(runs.c.number, runs.c.size + func.coalesce(error_size.scalar_subquery(), 0))
    if request.numbers:
        query = query.where(keyed(runs, "experiment", "numbers"))
    else:
        query = query.where(runs.c.experiment_id == bindparam("experiment"))
    if request.status:
        if request.status not in pb.RunStatus.values():
            raise InvalidInput(f"the status {request.status} is unknown")
        # Spelled out, or a plan that is made once for every status cannot use the partial index.
        query = query.where(runs.c.status == literal_column(f"{request.status:d}"))
    page, layout = Page.of(request), Layout.of(experiment)
    narrowed = page.narrow(query, runs.c.number)
    rows = tx.all(narrowed, experiment=experiment.id, numbers=list(request.numbers))
    positions = {number: layout.locate(number)[0] for number, _ in rows}
    sizes = item_sizes(tx, experiment, set(positions.values()))
    rows, token = page.cut(rows, lambda row: row[0], lambda row: row[1] + sizes[positions[row[0]]])
    return [number for number, _ in rows], token


def _scores(row: Row) -> list[Score]:
    comments = json.loads(row.comments_json) if row.comments_json else {}
    return [
        Score(name=name, value=value, comment=comments.get(name, ""))
        for name, value in json.loads(row.scores_json).items()
    ]


def usage_of(row: Row) -> Usage | None:
    if row.input_tokens is None and row.output_tokens is None and row.cost_usd is None:
        return None
    return Usage(
        input_tokens=row.input_tokens, output_tokens=row.output_tokens, cost_usd=row.cost_usd
    )


def _failed_attempt(row: Row) -> pb.FailedAttempt:
    return pb.FailedAttempt(
        attempt=row.attempt,
        worker_id=row.worker,
        error=RunError(kind=row.kind, message=row.message),
        usage=usage_of(row),
    )
