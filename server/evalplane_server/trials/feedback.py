"""Feedback on sessions and traces, and its way into a running trial."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, delete, select, text, update

from evalplane.errors import EvalplaneError, InvalidInput, NotFound
from evalplane.free_text import check_label, quoted, storable
from evalplane.v1 import feedback_pb2 as pb
from evalplane_server import subjects
from evalplane_server.access import Sight
from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.fields import timestamp
from evalplane_server.paging import Page, unindexed
from evalplane_server.traces import reading as traces
from evalplane_server.trials import lifecycle, sessions
from evalplane_server.trials.tables import feedback, trial_sessions, trials
from evalplane_server.versions import catalog as versions

_STORE = text("""
    INSERT INTO feedback (subject_id, sticky_key, trace_id, version, name, value, comment, at)
    VALUES (:subject_id, :sticky_key, :trace_id, :version, :name, :value, :comment, :at)
    ON CONFLICT (sticky_key, trace_id, name, subject_id) DO UPDATE SET
        version = excluded.version, value = excluded.value,
        comment = excluded.comment, at = excluded.at
""")

_OUTCOME = (
    select(feedback.c.value)
    .where(
        feedback.c.sticky_key == trial_sessions.c.sticky_key,
        unindexed(
            feedback.c.subject_id == bindparam("subject"), feedback.c.name == bindparam("name")
        ),
        feedback.c.at >= trial_sessions.c.assigned_at,
    )
    .order_by(feedback.c.trace_id != "", feedback.c.at.desc(), feedback.c.id.desc())
    .limit(1)
)
_WINDOW = select(trials.c.window).where(trials.c.id == bindparam("trial"), lifecycle.IS_RUNNING)
_TELL = (
    update(trial_sessions)
    .where(
        trial_sessions.c.sticky_key == bindparam("key"),
        unindexed(trial_sessions.c.trial_id == bindparam("trial")),
        trial_sessions.c.assigned_at + _WINDOW.scalar_subquery() > NOW,
    )
    .values(outcome=_OUTCOME.scalar_subquery())
)


class _Rated(NamedTuple):
    """A target as it is stored, with the version that it had."""

    sticky_key: str
    trace_id: str
    version: int | None


class _Said(NamedTuple):
    sticky_key: str
    trace_id: str
    version: int | None
    name: str
    value: float
    comment: str
    at: float


def checked(request: pb.SendFeedbackRequest) -> pb.SendFeedbackRequest:
    """Refuse what is wrong whatever the database holds."""
    name = check_label(request.name, "the feedback's name")
    if not (request.HasField("value") and 0 <= request.value <= 1):
        given = f"{request.value:g}" if request.HasField("value") else "missing"
        raise InvalidInput(
            f"the value of the feedback {quoted(name)} is {given}; give one from 0 to 1"
        )
    _check_target(request.target)
    return request


def send(
    tx: Transaction, named: subjects.Named, requests: Sequence[pb.SendFeedbackRequest]
) -> list[pb.Feedback | EvalplaneError]:
    """Store `checked` requests. Of two with one target and name, the later stands."""
    subject = subjects.find(tx, *named, sessions.WITH_TRIAL)
    targets = _find(tx, subject, [request.target for request in requests])
    outcomes = [
        _Said(*rated, request.name, request.value, storable(request.comment), subject.now)
        if isinstance(rated, _Rated)
        else rated
        for request, rated in zip(requests, targets, strict=True)
    ]
    if accepted := [said for said in outcomes if isinstance(said, _Said)]:
        rows = [{"subject_id": subject.id, **said._asdict()} for said in accepted]
        tx.connection.execute(_STORE, rows)
        _tell_the_trial(tx, subject, ((said.sticky_key, said.name) for said in accepted))
    return [_message(subject, each) if isinstance(each, _Said) else each for each in outcomes]


def retract(tx: Transaction, project_id: int, request: pb.RetractFeedbackRequest) -> None:
    name = check_label(request.name, "the feedback's name")
    _check_target(request.target)
    subject = subjects.find(tx, project_id, request.target.subject, sessions.WITH_TRIAL)
    (rated,) = _find(tx, subject, [request.target])
    if not isinstance(rated, _Rated):
        raise rated
    tx.execute(
        delete(feedback).filter_by(
            subject_id=subject.id, name=name, sticky_key=rated.sticky_key, trace_id=rated.trace_id
        )
    )
    _tell_the_trial(tx, subject, [(rated.sticky_key, name)])


def list_feedback(
    tx: Transaction, project_id: int, request: pb.ListFeedbackRequest
) -> pb.ListFeedbackResponse:
    subject, page = subjects.find(tx, project_id, request.subject), Page.of(request)
    narrowest_first = (
        (feedback.c.trace_id, request.trace_id.lower()),
        (feedback.c.sticky_key, request.sticky_key),
        (feedback.c.name, request.name),
    )
    filters = [(column, storable(given)) for column, given in narrowest_first if given]
    checks = [column == given for column, given in filters]
    if request.HasField("at_most"):
        checks.append(feedback.c.value <= request.at_most)
    query = select(feedback).where(unindexed(*checks))
    if filters:
        query = page.along(query.filter_by(subject_id=subject.id), *filters[0], feedback.c.id)
    else:
        query = page.along(query, feedback.c.subject_id, subject.id, feedback.c.id)
    rows = tx.all(query)
    rows, token = page.cut(rows, lambda row: row.id, lambda row: len(row.comment.encode()))
    return pb.ListFeedbackResponse(
        feedback=[_message(subject, row) for row in rows], next_page_token=token
    )


def _check_target(target: pb.FeedbackTarget) -> None:
    if target.HasField("sticky_key"):
        sessions.check_key(target.sticky_key)
    elif target.HasField("trace_id"):
        traces.check_id(target.trace_id)
    else:
        raise InvalidInput("feedback needs a sticky key or a trace id")


def _find(
    tx: Transaction, subject: Row, targets: Sequence[pb.FeedbackTarget]
) -> list[_Rated | EvalplaneError]:
    """Lock the targets' sessions too, so that a session's outcome follows all of its feedback."""
    trace_ids = [target.trace_id for target in targets if target.trace_id]
    found = traces.find_with_versions(tx, Sight(subject.project_id), trace_ids, subject.name)
    keys = {target.sticky_key for target in targets} | {trace.session for trace in found.values()}
    given = sessions.lock(tx, subject.id, keys)

    def rated(target: pb.FeedbackTarget) -> _Rated | EvalplaneError:
        if key := target.sticky_key:
            if given[key]:
                return _Rated(key, "", given[key])
            return NotFound(
                f"{subject.name} has no session {quoted(key)}; "
                "a session begins when resolve sends its sticky key to the server"
            )
        if not (trace := found.get(target.trace_id.lower())):
            return traces.not_found(target.trace_id)
        if trace.experiment_id is not None:
            return InvalidInput(
                f"the trace {target.trace_id} is an experiment's, which takes no feedback"
            )
        return _Rated(trace.session, trace.trace_id.hex(), trace.subject_version or None)

    return list(map(rated, targets))


def _tell_the_trial(tx: Transaction, subject: Row, changed: Iterable[tuple[str, str]]) -> None:
    """Only while a session's window is open, so that its outcome is frozen at the close."""
    if keys := {sticky_key for sticky_key, name in changed if name == subject.outcome}:
        trial = {"trial": subject.trial_id, "subject": subject.id, "name": subject.outcome}
        tx.connection.execute(_TELL, [{"key": key, **trial} for key in keys])


def _message(subject: Row, row: Row | _Said) -> pb.Feedback:
    return pb.Feedback(
        subject=subject.name,
        sticky_key=row.sticky_key,
        trace_id=row.trace_id,
        name=row.name,
        value=row.value,
        comment=row.comment,
        version_id=versions.version_id(subject.name, row.version) if row.version else "",
        at=timestamp(row.at),
    )
