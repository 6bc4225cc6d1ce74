"""Spans that look like production, but may come from a run that lost its context."""

from opentelemetry.sdk.trace import Span

from evalplane.tracing.attributes import SUBJECT
from evalplane.worker import strays

WITHHELD = "evalplane.withheld"
WHOLE_SPAN, CONTENT = "span", "content"


def to_withhold(span: Span, parent: object) -> str | None:
    """What must not leave the process of a span that starts now, outside any run."""
    if strays.is_only_working() and any(strays.in_flight()):
        return WHOLE_SPAN
    subject = str((span.attributes or {}).get(SUBJECT, "")) or None
    if isinstance(parent, Span) and parent.resource is span.resource:  # judged here already
        if inherited := (parent.attributes or {}).get(WITHHELD):
            return str(inherited)
        if subject is None:
            return None
    sealed = any(run.item.split == "holdout" for run in strays.in_flight(subject))
    return CONTENT if sealed else None
