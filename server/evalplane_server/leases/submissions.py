"""Checks a worker's result, and puts it in the form in which it is stored."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from evalplane import json_text, limits, result_rules
from evalplane.errors import InvalidInput
from evalplane.free_text import storable
from evalplane.v1 import leases_pb2 as pb
from evalplane.v1 import runs_pb2
from evalplane.v1.runs_pb2 import ERROR_KIND_AGENT, ERROR_KIND_GRADER, RunError
from evalplane_server.traces import otlp

# The experiment's id, the run's number and the attempt.
ClaimKey = tuple[int, int, int]
Spend = tuple[int | None, int | None, float | None]

UNMEASURED: Spend = (None, None, None)

_ANY_TRACE = b"the run's trace."
_WORKERS_KINDS = (
    ERROR_KIND_AGENT,
    ERROR_KIND_GRADER,
    runs_pb2.ERROR_KIND_INFRASTRUCTURE,
    runs_pb2.ERROR_KIND_RATE_LIMITED,
)


class Submission(NamedTuple):
    claim: ClaimKey
    error: RunError | None = None
    is_malformed: bool = False
    spend: Spend = UNMEASURED
    seconds: float | None = None
    size: int = 0
    scores_json: str = "{}"
    comments_json: str | None = None
    output_json: str | None = None
    spans: Sequence[otlp.Arrival] = ()
    is_workers_word: bool = True


def key_of(claim: pb.ClaimId) -> ClaimKey:
    return claim.experiment_id, claim.run, claim.attempt


def claim_id(key: ClaimKey) -> pb.ClaimId:
    return pb.ClaimId(experiment_id=key[0], run=key[1], attempt=key[2])


def accept(result: pb.RunResult) -> Submission:
    """A result that breaks a rule becomes its run's final error. Its sound parts are kept."""
    error = _cleaned(result.error) if result.HasField("error") else None
    fault = None
    spend, scores_json, comments_json = UNMEASURED, "{}", None
    try:
        if result.HasField("usage"):
            spend = _spend(result.usage)
        if error is None:
            scores_json, comments_json = _scores(result)
    except InvalidInput as cause:
        fault = RunError(kind=ERROR_KIND_GRADER, message=str(cause), final=True)

    output_json = result.output_json if result.HasField("output_json") else None
    if output_json is not None:
        try:
            json_text.load(output_json, "the output")
        except InvalidInput as cause:
            fault = RunError(kind=ERROR_KIND_AGENT, message=str(cause), final=True)
            output_json, scores_json, comments_json = None, "{}", None

    seconds = result.seconds if result.HasField("seconds") else None
    if seconds is not None and not 0 <= seconds <= result_rules.LARGEST_NUMBER:
        seconds = None
    size = len(scores_json) + len(comments_json or "") + json_text.size(output_json or "")
    return Submission(
        key_of(result.claim),
        error or fault,
        error is None and fault is not None,
        spend,
        seconds,
        size,
        scores_json,
        comments_json,
        output_json,
        _spans(result.spans_otlp) if result.spans_otlp else (),
    )


def _spans(wire: bytes) -> Sequence[otlp.Arrival]:
    """A result is paid for, and stands whatever is wrong with its spans."""
    if len(wire) > limits.PAYLOAD_BYTES:
        return ()
    try:
        request = ExportTraceServiceRequest.FromString(wire)
    except DecodeError:
        return ()
    return otlp.read(request, into_trace=_ANY_TRACE).by_trace[_ANY_TRACE]


def _cleaned(error: RunError) -> RunError:
    return RunError(
        kind=error.kind if error.kind in _WORKERS_KINDS else ERROR_KIND_AGENT,
        message=storable(error.message),
        final=error.final,
        retry_after_seconds=error.retry_after_seconds,
    )


def _spend(usage: runs_pb2.Usage) -> Spend:
    result_rules.check_usage(usage)
    return (
        usage.input_tokens if usage.HasField("input_tokens") else None,
        usage.output_tokens if usage.HasField("output_tokens") else None,
        usage.cost_usd if usage.HasField("cost_usd") else None,
    )


def _scores(result: pb.RunResult) -> tuple[str, str | None]:
    values, comments = [], {}
    for score in result.scores[:]:  # a slice, as iterating over a field ends in an exception
        name, value = score.name, score.value
        values.append((name, value if value or score.HasField("value") else None))
        if score.comment:
            comments[name] = storable(score.comment)
    scores_json = msgspec.json.encode(result_rules.check_scores(values)).decode()
    return scores_json, json.dumps(comments) if comments else None
