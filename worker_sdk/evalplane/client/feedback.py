"""What became of real sessions and traces."""

from collections.abc import Iterator
from numbers import Real

from evalplane.client.tracing import TracingCalls
from evalplane.errors import InvalidInput
from evalplane.free_text import check_label, quoted, storable
from evalplane.resolving import wire_key
from evalplane.v1 import feedback_pb2 as pb
from evalplane.v1.feedback_pb2_grpc import FeedbackServiceStub
from evalplane.worker import current_run


class FeedbackCalls(TracingCalls):
    @property
    def _feedback(self) -> FeedbackServiceStub:
        return FeedbackServiceStub(self._channel)

    def feedback(
        self,
        subject: str,
        *,
        sticky_key: object = None,
        trace_id: str | None = None,
        name: str,
        value: float,
        comment: str = "",
    ) -> pb.Feedback | None:
        """Rate a session or a production trace, from 0 (bad) to 1. Sending it again revises it.

        Inside a run this does nothing, since experiment traffic is no feedback.
        """
        if current_run():
            return None
        given: object = value
        if not isinstance(given, Real):
            raise InvalidInput(
                f"the feedback {quoted(name)} must be a bool or a number, "
                f"not {type(value).__name__}"
            )
        request = pb.SendFeedbackRequest(
            target=_target(subject, sticky_key, trace_id),
            name=check_label(name, "the feedback's name"),
            value=float(value),
            comment=storable(comment),
        )
        if trace_id:
            self.flush()  # the server refuses a trace that it has not seen
        return self._call(self._feedback.SendFeedback, request).feedback

    def retract_feedback(
        self, subject: str, *, sticky_key: object = None, trace_id: str | None = None, name: str
    ) -> None:
        """Take feedback back, if there is any. Inside a run this does nothing."""
        if current_run():
            return
        request = pb.RetractFeedbackRequest(
            target=_target(subject, sticky_key, trace_id),
            name=check_label(name, "the feedback's name"),
        )
        self._call(self._feedback.RetractFeedback, request)

    def list_feedback(
        self,
        subject: str,
        *,
        name: str | None = None,
        sticky_key: object = None,
        trace_id: str | None = None,
        at_most: float | None = None,
    ) -> Iterator[pb.Feedback]:
        """Newest first."""
        request = pb.ListFeedbackRequest(
            subject=subject,
            name=name or "",
            sticky_key=wire_key(sticky_key),
            trace_id=trace_id or "",
            at_most=at_most,
        )
        return self._list(self._feedback.ListFeedback, request, lambda page: page.feedback)


def _target(subject: str, sticky_key: object, trace_id: str | None) -> pb.FeedbackTarget:
    key = wire_key(sticky_key)
    if key and not trace_id:
        return pb.FeedbackTarget(subject=subject, sticky_key=key)
    if trace_id and not key:
        return pb.FeedbackTarget(subject=subject, trace_id=storable(trace_id))
    raise InvalidInput("feedback needs either a sticky key or a trace id, and not both")
