"""A subject's versions, its scores over time, and its history."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from starlette.responses import Response

from evalplane.errors import NotFound, WrongState
from evalplane.v1 import experiments_pb2
from evalplane.v1 import versions_pb2 as pb
from evalplane.v1.datasets_pb2 import ListDatasetsRequest
from evalplane.v1.policies_pb2 import GetPolicyRequest
from evalplane.v1.proposals_pb2 import FieldChange, ListProposalsRequest
from evalplane_server.console.pages.project import events_about
from evalplane_server.console.visit import Visit, json_file

_LATEST = 20


class Point(NamedTuple):
    experiment: experiments_pb2.Experiment
    candidate: experiments_pb2.ScoreSummary
    baseline: experiments_pb2.ScoreSummary | None


async def show_all(visit: Visit) -> Response:
    listed = await visit.ask(pb.ListSubjectsRequest(page_token=visit.asked("page")))
    return await visit.show("subjects.html", listed=listed)


async def show(visit: Visit, name: str) -> Response:
    versions = await visit.ask(
        pb.ListVersionsRequest(subject=name, page_size=_LATEST, page_token=visit.asked("page"))
    )
    proposals = await visit.ask(ListProposalsRequest(subject=name, page_size=_LATEST))
    experiments = await visit.ask(
        experiments_pb2.ListExperimentsRequest(subject=name, page_size=_LATEST)
    )
    datasets = (await visit.ask(ListDatasetsRequest(subject=name))).datasets
    live, points = await live_version(visit, name), await _points(visit, experiments.experiments)
    score = visit.asked("score") if visit.asked("score") in points else next(iter(points), "")
    series = defaultdict(list)  # scores on different items are not comparable
    for point in points.get(score, ()):
        series[point.experiment.dataset, point.experiment.split].append(point)
    targets = [
        name,
        *(version.id for version in (*versions.versions, live) if version),
        *(f"proposal {proposal.id}" for proposal in proposals.proposals),
        *(f"experiment {experiment.id}" for experiment in experiments.experiments),
        *(f"dataset {dataset.name}" for dataset in datasets),
    ]
    return await visit.show(
        "subject.html",
        name=name,
        live=live,
        listed=versions,
        proposals=proposals.proposals,
        datasets=datasets,
        scores=list(points),
        score=score,
        series=list(series.values()),
        policy=(await visit.ask(GetPolicyRequest(subject=name))).policy,
        history=await events_about(visit, targets),
    )


async def show_version(visit: Visit, name: str, number: int) -> Response:
    version, live = await _version(visit, name, number), await live_version(visit, name)
    other = live if live and not version.live else None
    if other is None and number > 1:
        other = await _version(visit, name, number - 1)
    change = other and FieldChange(before_json=other.content_json, after_json=version.content_json)
    return await visit.show("version.html", version=version, other=other, change=change)


async def download_version(visit: Visit, name: str, number: int) -> Response:
    return json_file(f"version-{number}", (await _version(visit, name, number)).content_json)


async def live_version(visit: Visit, subject: str) -> pb.Version | None:
    try:
        return await _version(visit, subject, "live")
    except (NotFound, WrongState):
        return None


async def _version(visit: Visit, subject: str, which: int | str) -> pb.Version:
    request = pb.GetVersionRequest(subject=subject, version=str(which))
    version: pb.Version = (await visit.ask(request)).version
    return version


async def _points(
    visit: Visit, newest_first: Sequence[experiments_pb2.Experiment]
) -> dict[str, list[Point]]:
    """By score, oldest first. The scores that cover the most items come first."""
    points = defaultdict(list)
    for experiment in reversed(newest_first):
        # A pin varies another subject's version, and a regrade the scorer.
        varies_else = experiment.candidate_pin or experiment.regraded_experiment_id
        if experiment.HasField("ended_at") and not varies_else:
            report = (await visit.ask(experiments_pb2.GetReportRequest(id=experiment.id))).report
            baselines = {one.name: one for one in report.baseline.scores if one.HasField("mean")}
            for score in report.candidate.scores:
                if score.HasField("mean"):
                    points[score.name].append(Point(experiment, score, baselines.get(score.name)))
    return dict(sorted(points.items(), key=lambda one: -sum(p.candidate.items for p in one[1])))
