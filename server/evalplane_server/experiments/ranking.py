"""The order of the items on which the candidate did worse, and how that is kept."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import delete, select

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane_server import stats
from evalplane_server.db import Row, Transaction
from evalplane_server.experiments import catalog
from evalplane_server.experiments.results import Results
from evalplane_server.experiments.tables import prepared, rankings
from evalplane_server.policies.policy import Policy

PLACES_PER_PART = 1_000

_PLACE = np.dtype([("position", "<i8"), ("candidate", "<f8"), ("baseline", "<f8")])


@dataclass(frozen=True)
class Ranking:
    """Worst first: all of it, or a stretch that begins at `first_place`."""

    score: str
    places: NDArray[np.void]
    first_place: int = 0


def choose(score: str, names: Sequence[str], policy: Policy) -> str:
    if not score and len(primary := policy.primary_candidates(names) or names) <= 1:
        return "".join(primary)
    if score not in names:
        problem = f"no run has the score {quoted(score)}" if score else "name a score (--score)"
        raise InvalidInput(f"{problem}; the scores are {', '.join(names[:20]) or 'none'}")
    return score


def rank(loaded: Results, policy: Policy, score: str) -> Ranking:
    names = loaded.score_names()
    score = choose(score, names, policy)
    (candidate, baseline), scale = loaded.arms(score), policy.scale_of(score, names)
    worse = stats.regressions(candidate, baseline, scale)
    # An item joins the list once all its runs are in, so that its place never moves.
    worse = worse[loaded.status[worse].all(axis=(1, 2))]
    places = np.empty(len(worse), _PLACE)
    places["position"] = worse + loaded.positions.start
    means = stats.item_means(candidate, baseline, scale)
    places["candidate"], places["baseline"] = (arm[worse] for arm in means)
    return Ranking(score, places)


def keep(tx: Transaction, experiment: Row, ranking: Ranking) -> None:
    if catalog.was_resumed(tx, experiment):
        return
    own = rankings.c.experiment_id == experiment.id
    tx.execute(delete(rankings).where(own, rankings.c.resumes < experiment.resumes))
    key = {"experiment_id": experiment.id, "resumes": experiment.resumes, "score": ranking.score}
    # A ranking without places has a part too, which says that it is kept.
    starts = range(0, len(ranking.places) or 1, PLACES_PER_PART)
    parts = [
        key | {"part": part, "places": ranking.places[start : start + PLACES_PER_PART].tobytes()}
        for part, start in enumerate(starts)
    ]
    tx.connection.execute(tx.upsert(rankings).on_conflict_do_nothing(), parts)


def kept(tx: Transaction, experiment: Row, score: str, places: range) -> Ranking | None:
    """A stretch that has those of these places that exist."""
    key = {"experiment_id": experiment.id, "resumes": experiment.resumes}
    if names := tx.scalar(select(prepared.c.score_names).filter_by(**key)):
        score = choose(score, json.loads(names), Policy.from_json(experiment.policy_json))
    first, last = places[0] // PLACES_PER_PART, places[-1] // PLACES_PER_PART
    query = select(rankings.c.places).filter_by(**key, score=score).order_by(rankings.c.part)
    parts = tx.scalars(query.where(rankings.c.part.between(first, last)))
    if not parts:
        return None
    return Ranking(score, np.frombuffer(b"".join(parts), _PLACE), first * PLACES_PER_PART)
