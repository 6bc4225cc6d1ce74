"""Serves reports under the seal, and keeps those that can no longer change."""

import asyncio

from sqlalchemy import select

from evalplane.v1 import experiments_pb2 as pb
from evalplane_server.access import Sight
from evalplane_server.access.seal import FEWEST_ITEMS_SHOWN
from evalplane_server.db import Database, Row, Transaction
from evalplane_server.experiments import catalog, figures, results
from evalplane_server.experiments.tables import reports


async def get(db: Database, sight: Sight, experiment_id: int) -> pb.GetReportResponse:
    while True:
        experiment = await db.read(catalog.find, sight.project_id, experiment_id)
        if report := await _report(db, experiment, sight.sees(experiment.split)):
            return pb.GetReportResponse(experiment=catalog.message(experiment), report=report)


async def _report(db: Database, experiment: Row, unsealed: bool) -> pb.Report | None:
    """None if the experiment was resumed while its results were being read."""
    if not catalog.has_ended(experiment):
        if not unsealed:
            return pb.Report(withheld="a holdout's figures are shown once its experiment has ended")
        report = await _compute(db, experiment, unsealed)
        report.notes.append("the experiment has not ended, and quick runs finish first")
        return report
    if kept := await db.read(_kept, experiment, unsealed):
        return pb.Report.FromString(kept)
    report = await _compute(db, experiment, unsealed)
    return report if await db.write(_keep, experiment, unsealed, report) else None


async def _compute(db: Database, experiment: Row, unsealed: bool) -> pb.Report:
    loaded = await results.load(db, experiment)
    fewest_items = 0 if unsealed else FEWEST_ITEMS_SHOWN
    if loaded.paired_items() < fewest_items:
        return pb.Report(
            withheld=f"a holdout's figures are shown only over {fewest_items} items or more"
        )
    versions = [experiment.candidate, experiment.baseline][: loaded.layout.arms]
    report = await asyncio.to_thread(figures.report, loaded, versions, fewest_items)
    if experiment.state == pb.EXPERIMENT_STATE_CANCELLED:
        report.notes.append("the experiment was cancelled, and quick runs finish first")
    return report


def _key(experiment: Row, unsealed: bool) -> dict[str, object]:
    return {"experiment_id": experiment.id, "unsealed": unsealed, "resumes": experiment.resumes}


def _kept(tx: Transaction, experiment: Row, unsealed: bool) -> bytes | None:
    kept: bytes | None = tx.scalar(select(reports.c.report).filter_by(**_key(experiment, unsealed)))
    return kept


def _keep(tx: Transaction, experiment: Row, unsealed: bool, report: pb.Report) -> bool:
    if catalog.find(tx, experiment.project_id, experiment.id).resumes != experiment.resumes:
        return False
    row = _key(experiment, unsealed) | {"report": report.SerializeToString()}
    tx.execute(tx.upsert(reports).values(row).on_conflict_do_nothing())
    return True
