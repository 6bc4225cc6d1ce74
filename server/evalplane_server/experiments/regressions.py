"""The items on which the candidate did worse."""

import asyncio

import numpy as np

from evalplane.errors import InvalidInput, WrongState
from evalplane.free_text import check_label
from evalplane.v1 import experiments_pb2 as pb
from evalplane_server.access import Sight
from evalplane_server.db import Database, Row, Transaction
from evalplane_server.experiments import catalog, memory, ranking, results, runs
from evalplane_server.experiments.plan import Layout
from evalplane_server.experiments.ranking import Ranking
from evalplane_server.paging import Page
from evalplane_server.policies.policy import Policy


class Regressions:
    """A page token is the last item's place in the ranking, and its position in the plan."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def list(
        self, sight: Sight, request: pb.ListRegressionsRequest
    ) -> pb.ListRegressionsResponse:
        page, score = Page.of(request, key_parts=2), request.score
        if score:
            check_label(score, "the score name")
        experiment, answer = await self._db.read(_from_kept, sight, request, page)
        if answer:
            return answer
        whole = await ranked(self._db, experiment, score)
        start = _start(whole, page)
        if start is None:
            raise InvalidInput("the list has changed since that page_token; start again without it")
        return await self._db.read(_page, sight, experiment, whole, start, page)


async def ranked(db: Database, experiment: Row, score: str) -> Ranking:
    async def work() -> Ranking:
        loaded, policy = (
            await results.load(db, experiment),
            Policy.from_json(experiment.policy_json),
        )
        whole = await asyncio.to_thread(ranking.rank, loaded, policy, score)
        if _is_keepable(experiment):
            await db.write(ranking.keep, experiment, whole)
        return whole

    return await memory.of(db).shared(experiment, ("ranking", score), work)


def _is_keepable(experiment: Row) -> bool:
    return catalog.has_ended(experiment) and memory.is_large(experiment)


def _from_kept(
    tx: Transaction, sight: Sight, request: pb.ListRegressionsRequest, page: Page
) -> tuple[Row, pb.ListRegressionsResponse | None]:
    experiment = catalog.find(tx, sight.project_id, request.id)
    sight.require(experiment.split, f"the items of experiment {experiment.id}")
    if experiment.baseline is None:
        raise WrongState(f"experiment {experiment.id} has no baseline to do worse than")
    last = min(page.after[0], experiment.item_count) if page.after else 0
    places = range(last, last + page.size + 2)
    stretch = _is_keepable(experiment) and ranking.kept(tx, experiment, request.score, places)
    # A token from before the end can name a place that its item has since left.
    start = _start(stretch, page) if stretch else None
    if not stretch or start is None or stretch.first_place + start > last + 1:
        return experiment, None
    return experiment, _page(tx, sight, experiment, stretch, start, page)


def _start(stretch: Ranking, page: Page) -> int | None:
    """The index in the stretch at which the page begins."""
    if not page.after:
        return 0
    (found,) = np.nonzero(stretch.places["position"] == page.after[1])
    return int(found[0]) + 1 if found.size else None


def _page(
    tx: Transaction, sight: Sight, experiment: Row, stretch: Ranking, start: int, page: Page
) -> pb.ListRegressionsResponse:
    following = stretch.places[start : start + page.size + 1].tolist()
    rows = [(place, *row) for place, row in enumerate(following, stretch.first_place + start)]
    sizes = runs.item_sizes(tx, experiment, {row[1] for row in rows})
    shown, token = page.cut(rows, lambda row: f"{row[0]}.{row[1]}", lambda row: sizes[row[1]])
    found = runs.items_at(tx, sight, experiment, {row[1] for row in shown})
    layout = Layout.of(experiment)
    regressions = [
        pb.Regression(
            item=found[position],
            candidate=candidate,
            baseline=baseline,
            runs=layout.runs_of(position),
        )
        for _, position, candidate, baseline in shown
    ]
    return pb.ListRegressionsResponse(
        score=stretch.score, regressions=regressions, next_page_token=token
    )
