from typing import Annotated

import typer

from evalplane.cli import options
from evalplane.cli.discovery import connect
from evalplane.cli.tables import Figure, Prose, Row, local_time, print_list, print_outcome
from evalplane.v1.feedback_pb2 import Feedback, RetractFeedbackResponse

verbs = typer.Typer()

Name = Annotated[str, typer.Option("--name", metavar="NAME", help="Such as resolved.")]
StickyKey = Annotated[str | None, typer.Option(metavar="KEY", help="A session's.")]
TraceId = Annotated[str | None, typer.Option(metavar="ID", help="A production trace's.")]


@verbs.command()
def send(
    subject: options.Subject,
    name: Name,
    value: Annotated[float, typer.Option(metavar="NUMBER", help="From 0 (bad) to 1 (good).")],
    sticky_key: StickyKey = None,
    trace_id: TraceId = None,
    comment: Annotated[str, typer.Option(metavar="TEXT")] = "",
    as_json: options.Json = False,
) -> None:
    """Rate a session or a trace. Sending it again revises it."""
    target = _target_in_words(sticky_key, trace_id)
    with connect() as plane:
        sent = plane.feedback(
            subject,
            sticky_key=sticky_key,
            trace_id=trace_id,
            name=name,
            value=value,
            comment=comment,
        )
    print_outcome(sent or Feedback(), f"The {target} has {name} = {value:g}.", as_json=as_json)


@verbs.command()
def retract(
    subject: options.Subject,
    name: Name,
    sticky_key: StickyKey = None,
    trace_id: TraceId = None,
    as_json: options.Json = False,
) -> None:
    """Take feedback back."""
    target = _target_in_words(sticky_key, trace_id)
    with connect() as plane:
        plane.retract_feedback(subject, sticky_key=sticky_key, trace_id=trace_id, name=name)
    line = f"The {target} has no feedback named {name}."
    print_outcome(RetractFeedbackResponse(), line, as_json=as_json)


@verbs.command("list")
def list_feedback(
    subject: options.Subject,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME")] = None,
    sticky_key: StickyKey = None,
    trace_id: TraceId = None,
    at_most: Annotated[
        float | None, typer.Option(metavar="NUMBER", help="Only values up to this.")
    ] = None,
    limit: options.Limit = None,
    as_json: options.Json = False,
) -> None:
    """List a subject's feedback, newest first."""
    with connect() as plane:
        found = plane.list_feedback(
            subject, name=name, sticky_key=sticky_key, trace_id=trace_id, at_most=at_most
        )
        print_list(found, _row, none="No feedback.", limit=limit, as_json=as_json)


def _target_in_words(sticky_key: str | None, trace_id: str | None) -> str:
    if (sticky_key is None) == (trace_id is None):
        raise typer.BadParameter("give either --sticky-key or --trace-id")
    return f"trace {trace_id}" if sticky_key is None else f"session {sticky_key}"


def _row(feedback: Feedback) -> Row:
    return {
        "at": local_time(feedback.at),
        "session": Prose(feedback.sticky_key),
        "trace": feedback.trace_id,
        "version": Figure(feedback.version_id.rpartition("@")[2]),
        "name": Prose(feedback.name),
        "value": Figure(f"{feedback.value:g}"),
        "comment": Prose(feedback.comment),
    }
