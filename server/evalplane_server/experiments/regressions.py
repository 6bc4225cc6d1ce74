"""The items on which the candidate did worse."""

import asyncio
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evalplane.errors import InvalidInput, WrongState
from evalplane.free_text import quoted
from evalplane.v1 import experiments_pb2 as pb
from evalplane_server import stats
from evalplane_server.access import Sight
from evalplane_server.db import Database, Row, Transaction
from evalplane_server.experiments import catalog, results, runs
from evalplane_server.experiments.plan import Layout
from evalplane_server.paging import Page
from evalplane_server.policies.policy import Policy


@dataclass(frozen=True)
class _Ranking:
    score: str
    positions: NDArray[np.intp]  # worst first
    candidate: NDArray[np.float64]
    baseline: NDArray[np.float64]


class Regressions:
    def __init__(self, db: Database) -> None:
        self._db = db
        # Ranking reads every run, so the next page reuses it.
        self._latest: tuple[object, _Ranking] | None = None

    async def list(
        self, sight: Sight, request: pb.ListRegressionsRequest
    ) -> pb.ListRegressionsResponse:
        page = Page.of(request)
        experiment = await self._db.read(catalog.find, sight.project_id, request.id)
        sight.require(experiment.split, f"the items of experiment {experiment.id}")
        if experiment.baseline is None:
            raise WrongState(f"experiment {experiment.id} has no baseline to do worse than")
        key = (experiment.id, experiment.resumes, experiment.finished_runs, request.score)
        latest = self._latest
        if latest is None or latest[0] != key:
            policy = Policy.from_json(experiment.policy_json)
            loaded = await results.load(self._db, experiment)
            latest = self._latest = (
                key,
                await asyncio.to_thread(_rank, loaded, policy, request.score),
            )
        return await self._db.read(_page, sight, experiment, latest[1], page)


def _rank(loaded: results.Results, policy: Policy, score: str) -> _Ranking:
    names = loaded.score_names()
    if not score and len(primary := policy.primary_candidates(names) or names) <= 1:
        score = "".join(primary)
    elif score not in names:
        problem = f"no run has the score {quoted(score)}" if score else "name a score (--score)"
        raise InvalidInput(f"{problem}; the scores are {', '.join(names[:20]) or 'none'}")
    (candidate, baseline), scale = loaded.arms(score), policy.scale_of(score, names)
    worse = stats.regressions(candidate, baseline, scale)
    # An item joins the list once all its runs are in, so that its place never moves.
    is_complete = np.asarray(loaded.status.all(axis=(1, 2)))
    worse = worse[is_complete[worse]]
    means = (arm[worse] for arm in stats.item_means(candidate, baseline, scale))
    return _Ranking(score, worse + loaded.positions.start, *means)


def _page(
    tx: Transaction, sight: Sight, experiment: Row, ranking: _Ranking, page: Page
) -> pb.ListRegressionsResponse:
    start = 0
    if page.after:
        (places,) = np.nonzero(ranking.positions == page.after[0])
        if not places.size:
            raise InvalidInput("the list has changed since that page_token; start again without it")
        start = int(places[0]) + 1
    candidates: list[int] = ranking.positions[start : start + page.size + 1].tolist()
    sizes = runs.item_sizes(tx, experiment, set(candidates))
    positions, token = page.cut(candidates, str, sizes.__getitem__)
    found = runs.items_at(tx, sight, experiment, set(positions))
    regressions = [
        pb.Regression(
            item=found[position],
            candidate=ranking.candidate[place],
            baseline=ranking.baseline[place],
            runs=Layout.of(experiment).runs_of(position),
        )
        for place, position in enumerate(positions, start)
    ]
    return pb.ListRegressionsResponse(
        score=ranking.score, regressions=regressions, next_page_token=token
    )
