"""Serves reports under the seal, and keeps those that can no longer change."""

import asyncio

from sqlalchemy import select

from evalplane.v1 import experiments_pb2 as pb
from evalplane_server.access import Sight
from evalplane_server.access.seal import FEWEST_ITEMS_SHOWN
from evalplane_server.db import Database, Row, Transaction
from evalplane_server.experiments import catalog, figures, memory, regrading, results
from evalplane_server.experiments.tables import reports
from evalplane_server.policies.policy import Policy


async def get(db: Database, sight: Sight, experiment_id: int) -> pb.GetReportResponse:
    while True:
        experiment = await db.read(catalog.find, sight.project_id, experiment_id)
        if report := await report_of(db, experiment, sight.sees(experiment.split)):
            return pb.GetReportResponse(experiment=catalog.message(experiment), report=report)


async def report_of(db: Database, experiment: Row, unsealed: bool) -> pb.Report | None:
    """None if the experiment was resumed while its results were being read."""
    if experiment.proposal_id is None:
        is_settled = catalog.has_ended(experiment)
        when = "once its experiment has ended"
    else:
        is_settled, when = experiment.looked_at_items > 0, "at its proposal's looks"
    if not (is_settled or unsealed):
        return pb.Report(withheld=f"a holdout's figures are shown only {when}")

    is_final = is_settled or catalog.has_ended(experiment)

    async def work() -> bytes | None:
        report = (await _compute(db, experiment, unsealed)).SerializeToString()
        if is_final and not await db.write(_keep, experiment, unsealed, report):
            return None
        if catalog.has_ended(experiment) and memory.is_large(experiment):
            memory.of(db).has_seen_an_end.set()
        return report

    found = await db.read(_kept, experiment, unsealed) if is_final else None
    found = found or await memory.of(db).shared(experiment, ("report", unsealed), work)
    if found is None:
        return None
    report = pb.Report.FromString(found)
    if report.withheld:
        return report
    if experiment.regraded_experiment_id:
        planned = (await db.read(regrading.first_experiment, experiment)).item_count
        if experiment.item_count < planned:
            report.notes.append(_early_stop(experiment.item_count, planned))
    if caution := _caution(experiment):
        report.notes.append(caution)
    return report


async def _compute(db: Database, experiment: Row, unsealed: bool) -> pb.Report:
    loaded = await results.load(db, experiment, experiment.looked_at_items or None)
    fewest_items = 0 if unsealed else FEWEST_ITEMS_SHOWN
    if fewest_items and loaded.paired_items() < fewest_items:
        return pb.Report(
            withheld=f"a holdout's figures are shown only over {fewest_items} items or more"
        )
    versions = [experiment.candidate, experiment.baseline][: loaded.layout.arms]
    if experiment.pinned_subject:
        versions = [experiment.candidate_pin, experiment.baseline_pin]  # what the arms differ in
    policy = Policy.from_json(experiment.policy_json)
    return await asyncio.to_thread(figures.report, loaded, versions, policy, fewest_items)


def _caution(experiment: Row) -> str | None:
    if 0 < experiment.looked_at_items < experiment.item_count:
        stop = _early_stop(experiment.looked_at_items, experiment.item_count)
        return f"{stop}; the proposal's gates allow for it"
    if experiment.state != pb.EXPERIMENT_STATE_DONE and not experiment.looked_at_items:
        return "not every run has finished, and quick runs finish first"
    return None


def _early_stop(items: int, planned: int) -> str:
    return (
        f"these are the first {items:,} of {planned:,} items, "
        "and an estimate from an early stop is biased"
    )


def _key(experiment: Row, unsealed: bool) -> dict[str, object]:
    return {
        "experiment_id": experiment.id,
        "unsealed": unsealed,
        "resumes": experiment.resumes,
        "looked_at_items": experiment.looked_at_items,
    }


def _kept(tx: Transaction, experiment: Row, unsealed: bool) -> bytes | None:
    kept: bytes | None = tx.scalar(select(reports.c.report).filter_by(**_key(experiment, unsealed)))
    return kept


def _keep(tx: Transaction, experiment: Row, unsealed: bool, report: bytes) -> bool:
    if catalog.was_resumed(tx, experiment):
        return False
    row = _key(experiment, unsealed) | {"report": report}
    tx.execute(tx.upsert(reports).values(row).on_conflict_do_nothing())
    return True
