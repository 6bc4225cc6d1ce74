"""Feedback on sessions and traces, and its way into a running trial."""

from sqlalchemy import delete, select, update

from evalplane.errors import InvalidInput, NotFound
from evalplane.free_text import check_label, quoted, storable
from evalplane.v1 import feedback_pb2 as pb
from evalplane_server import subjects
from evalplane_server.access import Sight
from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.fields import timestamp
from evalplane_server.paging import Page
from evalplane_server.traces import reading as traces
from evalplane_server.traces.tables import trace_subjects
from evalplane_server.trials import lifecycle, sessions
from evalplane_server.trials.tables import feedback, trial_sessions, trials
from evalplane_server.versions import catalog as versions


def send(tx: Transaction, project_id: int, request: pb.SendFeedbackRequest) -> pb.Feedback:
    name = check_label(request.name, "the feedback's name")
    if not (request.HasField("value") and 0 <= request.value <= 1):
        given = f"{request.value:g}" if request.HasField("value") else "missing"
        raise InvalidInput(
            f"the value of the feedback {quoted(name)} is {given}; give one from 0 to 1"
        )
    subject, target, version = _target(tx, project_id, request.target)
    said = {
        "value": request.value,
        "comment": storable(request.comment),
        "version": version,
        "at": NOW,
    }
    row = tx.upsert(feedback).values(subject_id=subject.id, name=name, **target, **said)
    key = ["sticky_key", "trace_id", "name", "subject_id"]
    stored = tx.one(row.on_conflict_do_update(index_elements=key, set_=said).returning(feedback))
    _tell_the_trial(tx, subject, target["sticky_key"], name)
    return _message(subject, stored)


def retract(tx: Transaction, project_id: int, request: pb.RetractFeedbackRequest) -> None:
    name = check_label(request.name, "the feedback's name")
    subject, target, _ = _target(tx, project_id, request.target)
    tx.execute(delete(feedback).filter_by(subject_id=subject.id, name=name, **target))
    _tell_the_trial(tx, subject, target["sticky_key"], name)


def list_feedback(
    tx: Transaction, project_id: int, request: pb.ListFeedbackRequest
) -> pb.ListFeedbackResponse:
    subject, page = subjects.find(tx, project_id, request.subject), Page.of(request)
    filters = {
        "name": request.name,
        "sticky_key": request.sticky_key,
        "trace_id": request.trace_id.lower(),
    }
    query = select(feedback).filter_by(
        subject_id=subject.id,
        **{column: storable(text) for column, text in filters.items() if text},
    )
    if request.HasField("at_most"):
        query = query.where(feedback.c.value <= request.at_most)
    rows = tx.all(page.narrow(query, feedback.c.id, newest_first=True))
    rows, token = page.cut(rows, lambda row: row.id, lambda row: len(row.comment.encode()))
    return pb.ListFeedbackResponse(
        feedback=[_message(subject, row) for row in rows], next_page_token=token
    )


def _target(
    tx: Transaction, project_id: int, target: pb.FeedbackTarget
) -> tuple[Row, dict[str, str], int | None]:
    """The subject, the target's columns, and the version that it had."""
    subject = subjects.find(tx, project_id, target.subject)
    if target.HasField("sticky_key"):
        key = sessions.check_key(target.sticky_key)
        if version := sessions.current_version(tx, subject.id, key):
            return subject, {"sticky_key": key, "trace_id": ""}, version
        raise NotFound(
            f"{subject.name} has no session {quoted(key)}; "
            "a session begins when resolve sends its sticky key to the server"
        )
    if not target.HasField("trace_id"):
        raise InvalidInput("feedback needs a sticky key or a trace id")
    trace = traces.find(tx, Sight(project_id), target.trace_id)
    if trace.experiment_id is not None:
        raise InvalidInput(
            f"the trace {target.trace_id} is an experiment's, which takes no feedback"
        )
    version = tx.scalar(
        select(trace_subjects.c.version).filter_by(subject=subject.name, trace=trace.id)
    )
    return subject, {"sticky_key": trace.session, "trace_id": trace.trace_id.hex()}, version or None


def _tell_the_trial(tx: Transaction, subject: Row, sticky_key: str, name: str) -> None:
    """Only while the session's window is open, so that its outcome is frozen at the close."""
    joined = trial_sessions.c
    open_window = select(joined.trial_id, joined.position, joined.assigned_at).where(
        joined.sticky_key == sticky_key,
        trials.c.id == joined.trial_id,
        trials.c.subject_id == subject.id,
        trials.c.outcome == name,
        lifecycle.IS_RUNNING,
        joined.assigned_at + trials.c.window > NOW,
    )
    if not (session := tx.first(open_window.with_for_update(of=trial_sessions, key_share=True))):
        return
    since = select(feedback.c.value).filter_by(
        subject_id=subject.id, sticky_key=sticky_key, name=name
    )
    since = since.where(feedback.c.at >= session.assigned_at)
    outcome = tx.scalar(
        since.order_by(feedback.c.trace_id != "", feedback.c.at.desc(), feedback.c.id.desc()).limit(
            1
        )
    )
    this = update(trial_sessions).filter_by(trial_id=session.trial_id, position=session.position)
    tx.execute(this.values(outcome=outcome))


def _message(subject: Row, row: Row) -> pb.Feedback:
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
