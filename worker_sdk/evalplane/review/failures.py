"""What went wrong on the dev items and in production, bounded in count and size."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from evalplane.client import Client
from evalplane.errors import NotFound
from evalplane.review.rules import Rules
from evalplane.transcripts.conversation import conversation
from evalplane.transcripts.tree import depth_first
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.feedback_pb2 import Feedback
from evalplane.v1.traces_pb2 import Trace
from evalplane.v1.versions_pb2 import Version

MOST_RUNS = 20
MOST_FROM_PRODUCTION = 10  # of failed traces, and again of ratings
MOST_CHARACTERS = 2_000
BAD_RATING = 0.5
_MOST_RUNS_SEARCHED = 10_000
_MOST_SEARCHED = 200


class Failure(NamedTuple):
    id: str
    details: dict[str, Any]


def clipped(value: object, most: int = MOST_CHARACTERS) -> object:
    """The value if it is short, else the two ends of its text."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return value if len(text) <= most else f"{text[: most // 2]} […] {text[-most // 2 :]}"


def failing_runs(
    plane: Client, answer: pb.GetReportResponse, version: int, rules: Rules, most: int = MOST_RUNS
) -> list[Failure]:
    """One for each item on which the version fell short of the best score, worst first."""
    experiment, report = answer.experiment, answer.report
    arm = pb.ARM_CANDIDATE if experiment.candidate == version else pb.ARM_BASELINE
    primary = rules.primary(s.name for s in (*report.candidate.scores, *report.baseline.scores))
    worst: dict[int, tuple[float, int]] = {}
    for run in islice(plane.export_runs(experiment.id), _MOST_RUNS_SEARCHED):
        if run.arm == arm and (gain := _gain_over_best(run, primary, rules)) < 0:
            worst[run.item.number] = min((gain, run.number), worst.get(run.item.number, (0, 0)))
    numbers = [number for _, number in sorted(worst.values())[:most]]
    found = {
        run.number: Failure(f"run:{experiment.id}/{run.number}", _run_details(run))
        for run in plane.list_runs(experiment.id, numbers=numbers)
    }
    return [found[number] for number in numbers]


def _gain_over_best(run: pb.Run, primary: str | None, rules: Rules) -> float:
    if run.agent_failed:
        return -rules.scale.width
    values = (s.value for s in run.scores if s.name == primary and s.HasField("value"))
    return rules.scale.gain(next(values, rules.scale.best) - rules.scale.best)


def _run_details(run: pb.Run) -> dict[str, Any]:
    texts = {
        "input": run.item.input_json,
        "expected": run.item.expected_json,
        "output": run.output_json,
    }
    details = {name: json.loads(text) for name, text in texts.items() if text} | {
        "scores": {score.name: score.value for score in run.scores if score.HasField("value")}
    }
    if comments := {score.name: score.comment for score in run.scores if score.comment}:
        details["comments"] = comments
    if run.agent_failed and run.failed_attempts:
        details["error"] = run.failed_attempts[-1].error.message
    return {name: clipped(value) for name, value in details.items()}


def production_failures(plane: Client, live: Version) -> list[Failure]:
    """The latest failed traces and bad ratings, but for those of other versions."""
    failed = plane.list_traces(subject=live.subject, source="production", failed=True)
    rated = plane.list_feedback(live.subject, at_most=BAD_RATING)
    return [
        *(
            Failure(f"trace:{trace.id}", {"failed": True} | _said(plane, trace.id))
            for trace in _latest_of(live, failed)
        ),
        *(_rating(plane, feedback) for feedback in _latest_of(live, rated)),
    ]


def _latest_of(live: Version, found: Iterable[Any]) -> Iterator[Any]:
    # A trace names its outermost subject's version, which may be a calling workflow's.
    def may_be_live(seen: Trace | Feedback) -> bool:
        return seen.version_id == live.id or not seen.version_id.startswith(f"{live.subject}@")

    return islice(filter(may_be_live, islice(found, _MOST_SEARCHED)), MOST_FROM_PRODUCTION)


def _rating(plane: Client, feedback: Feedback) -> Failure:
    details = {"name": feedback.name, "value": feedback.value, "comment": clipped(feedback.comment)}
    trace_id = feedback.trace_id
    if not trace_id:
        traces = plane.list_traces(
            subject=feedback.subject, source="production", session=feedback.sticky_key
        )
        trace_id = next(traces, Trace()).id
    target = feedback.trace_id or feedback.sticky_key
    said = _said(plane, trace_id) if trace_id else {}
    return Failure(f"feedback:{target}/{feedback.name}", details | said)


def _said(plane: Client, trace_id: str) -> dict[str, Any]:
    with contextlib.suppress(NotFound):  # pruned meanwhile
        spans = plane.get_trace(trace_id).spans
        remarks = [
            {f"{remark.role} {remark.about}".strip(): clipped(remark.text)}
            for remark in conversation(depth_first(spans))
            if remark.role != "system"  # the live version has it
        ]
        return {"conversation": clipped(remarks, 2 * MOST_CHARACTERS)}
    return {}
