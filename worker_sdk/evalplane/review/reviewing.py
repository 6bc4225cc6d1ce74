"""One review, from the failures to the proposal."""

import contextlib
import json
import logging
from collections.abc import Callable, Iterable

from evalplane import json_text
from evalplane.client import Client
from evalplane.errors import InvalidInput, WrongState
from evalplane.review.budget import Budget, OverBudget
from evalplane.review.definitions import DefinitionCheck
from evalplane.review.dev_experiments import DevExperiments, choose_dataset
from evalplane.review.failures import failing_runs, production_failures
from evalplane.review.model import Model
from evalplane.review.outcome import Ending, Review
from evalplane.review.rounds import Rounds
from evalplane.review.rules import Rules
from evalplane.review.submitting import submit
from evalplane.v1.experiments_pb2 import GetReportResponse
from evalplane.workflows.definition import MOST_BYTES

REUSE_SECONDS = 24 * 3600
PATIENCE_SECONDS = 60

_log = logging.getLogger("evalplane").info


def review(
    plane: Client,
    subject: str,
    *,
    model: str,
    base_url: str | None = None,
    api_key: str | None = None,
    budget: Budget | None = None,
    dataset: str | None = None,
    trials: int = 1,
    pool: str | None = None,
    reuse: float = REUSE_SECONDS,
    patience: float = PATIENCE_SECONDS,
    functions: Iterable[str] = (),
    hold: bool = False,
    propose: bool = True,
    on_note: Callable[[str], None] = _log,
) -> Review:
    """Have `model` fix the live version's failures, and propose the first change that helps.

    Workers in `pool` do the dev runs; after `patience` seconds without one it raises WrongState.
    Experiments of the last `reuse` seconds are read in place of new ones.
    """
    if not (trials >= 1 and patience > 0):
        raise InvalidInput("trials must be at least 1, and patience above 0")
    live = plane.get_version(subject)
    if json_text.size(live.content_json) > MOST_BYTES:
        raise InvalidInput(f"{live.id} is too large to show a model: over {MOST_BYTES:,} bytes")
    rules = Rules.read(plane.get_policy(subject).effective_toml)
    definitions = DefinitionCheck(live.subject, json.loads(live.content_json), functions)
    outcome = Review(live.subject, live.id, model)
    dev = DevExperiments(
        plane,
        live,
        choose_dataset(plane, live.subject, dataset or rules.dataset),
        rules,
        trials=trials,
        pool=pool or rules.pool,
        reuse_seconds=reuse,
        patience=patience,
        budget=budget or Budget(),
        spent=outcome.spent,
        on_note=on_note,
    )
    with contextlib.closing(Model(model, base_url, api_key, outcome.spent)) as asked:
        outcome.ending, outcome.reason = _look_for_change(dev, asked, definitions, outcome)
    if propose and outcome.ending == Ending.HELPED:
        outcome.proposal = submit(plane, outcome, hold=hold)
    return outcome


def _look_for_change(
    dev: DevExperiments, model: Model, definitions: DefinitionCheck, outcome: Review
) -> tuple[Ending, str]:
    of_live = dev.of_live()
    on_dev = failing_runs(dev.plane, of_live, dev.live.number, dev.rules)
    failures = on_dev + production_failures(dev.plane, dev.live)
    outcome.failures = [failure.id for failure in failures]
    if not on_dev:
        _check_scored(of_live, dev.live.number, dev.rules)
        if not failures:
            return Ending.NOTHING_TO_FIX, "no dev run or trace has failed, and no rating is bad"
        return Ending.NO_HELP, (
            "the live version has failed in production but on no dev item, so no change could "
            "show a gain; make those failures items with `evalplane trace add`"
        )
    rounds = Rounds(dev, model, definitions, failures)
    for number in range(1, dev.budget.rounds + 1):
        try:
            latest = rounds.next()
        except OverBudget as bound:
            return Ending.NO_HELP, str(bound)
        outcome.rounds.append(latest)
        if latest.helped:
            return Ending.HELPED, latest.result
        dev.on_note(f"round {number} did not help: {latest.result}")
    return Ending.NO_HELP, f"the budget's rounds ({dev.budget.rounds}) are used up"


def _check_scored(answer: GetReportResponse, version: int, rules: Rules) -> None:
    """Unscored runs show no failure, and must not pass for good ones."""
    report = answer.report
    arm = report.candidate if answer.experiment.candidate == version else report.baseline
    scored = [score.name for score in arm.scores if score.items]
    if rules.primary(scored) not in scored:
        raise WrongState(
            f"no run of experiment {answer.experiment.id} has the primary score; "
            f"see `evalplane experiment runs {answer.experiment.id}`"
        )
