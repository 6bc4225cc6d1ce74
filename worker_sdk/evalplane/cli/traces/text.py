"""The header, span tree and conversation of `trace show`, and a row of `trace list`."""

from collections.abc import Sequence

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from evalplane.cli import terminal
from evalplane.cli.tables import (
    Figure,
    Prose,
    Row,
    counted,
    local_time,
    print_fields,
    print_table,
)
from evalplane.client.words import word_for
from evalplane.transcripts.conversation import conversation
from evalplane.transcripts.messages import RESULT, Remark
from evalplane.transcripts.tree import Node, attributes_of, depth_first, subject_of
from evalplane.v1.runs_pb2 import Score, Usage
from evalplane.v1.traces_pb2 import Span, Trace, TraceSource

SPANS_SHOWN = 200
_SPEECH_CHARACTERS = 1_000
_BACKGROUND_CHARACTERS = 200  # of a tool's result or a system prompt
_DEEPEST_INDENT = 8
_LABEL_WIDTH = len("assistant  ")


def trace_row(trace: Trace) -> Row:
    notes = [
        trace.version_id or trace.subject or trace.name,
        f"experiment {trace.run.experiment_id}" if trace.HasField("run") else "",
        "failed" if trace.failed else "",
    ]
    return {
        "trace": trace.id,
        "started": local_time(trace.started_at)[len("YYYY-") :],
        "seconds": _seconds(trace.seconds),
        "of": Prose(", ".join(filter(None, notes))),
    }


def print_trace(trace: Trace, spans: Sequence[Span], *, full: bool) -> None:
    print_fields(_header(trace))
    nodes = depth_first(spans)
    shown = nodes if full else nodes[:SPANS_SHOWN]
    if shown:
        terminal.say()
        _print_tree(shown, trace, full=full)
    if left_out := len(nodes) - len(shown):
        terminal.say(f"… and {counted(left_out, 'more span')}; --full shows all.")
    remarks = conversation(nodes)
    readable = remarks if full else [_shortened(remark) for remark in remarks]
    _print_conversation(readable)
    if readable != remarks:
        terminal.tell("Long text is shortened; --full shows all of it.")


def _header(trace: Trace) -> Row:
    run, usage = trace.run, _usage(trace.usage)
    where = f"{run.run} of experiment {run.experiment_id}, item {run.item}, attempt {run.attempt}"
    return {
        "trace": trace.id,
        "subject": Prose(trace.subject),
        "version": Prose(trace.version_id),
        "source": word_for(TraceSource.DESCRIPTOR, trace.source),
        "run": Prose(where if trace.HasField("run") else ""),
        "session": Prose(trace.session),
        "started": local_time(trace.started_at),
        "took": f"{_seconds(trace.seconds)} s, in {counted(trace.spans, 'span')}",
        "status": "failed" if trace.failed else "",
        "tokens": ", ".join(f"{usage[way]} {way}" for way in ("in", "out") if usage[way]),
        "cost": usage["cost"],
        **{f"score {score.score.name}": _score(score.score) for score in trace.scores},
    }


def _score(score: Score) -> Prose:
    value = f"{score.value:g}" if score.HasField("value") else "unscored"
    return Prose(f"{value} ({score.comment})" if score.comment else value)


def _usage(usage: Usage) -> dict[str, str]:
    return {
        "in": f"{usage.input_tokens:,}" if usage.HasField("input_tokens") else "",
        "out": f"{usage.output_tokens:,}" if usage.HasField("output_tokens") else "",
        "cost": f"${usage.cost_usd:,.6f}" if usage.HasField("cost_usd") else "",
    }


def _seconds(seconds: float) -> Figure:
    return Figure(f"{seconds:,.3f}")


def _print_tree(nodes: Sequence[Node], trace: Trace, *, full: bool) -> None:
    began = trace.started_at.ToNanoseconds()
    figures: list[dict[str, str]] = [
        {
            "start": _seconds((span.started_at.ToNanoseconds() - began) / 1e9),
            "seconds": _seconds(span.seconds),
            **{heading: Figure(cell) for heading, cell in _usage(span.usage).items()},
            "": "failed" if span.failed else "",
        }
        for _, span in nodes
    ]
    widths = {heading: max(len(row[heading]) for row in figures) for heading in figures[0]}
    taken = sum(max(width, len(heading)) + 2 for heading, width in widths.items() if width)
    room = max(terminal.width() - taken - 2, 2 * _DEEPEST_INDENT + 8)
    rows = []
    for (depth, span), cells in zip(nodes, figures, strict=True):
        subject = subject_of(attributes_of(span))
        name = span.name if subject in ("", trace.subject) else f"{subject} {span.name}"
        name = "  " * min(depth, _DEEPEST_INDENT) + terminal.printable(name)
        if not full and cell_len(name) > room:
            name = chop_cells(name, room - 1)[0] + "…"
        rows.append({"span": name, **cells})
    print_table(rows)


def _shortened(remark: Remark) -> Remark:
    most = _BACKGROUND_CHARACTERS if remark.role in (RESULT, "system") else _SPEECH_CHARACTERS
    if len(remark.text) <= most * 1.2:  # not worth the notice
        return remark
    return remark._replace(text=f"{remark.text[:most]}… (+{len(remark.text) - most:,} characters)")


def _print_conversation(remarks: Sequence[Remark]) -> None:
    console, width = Console(), max(min(terminal.width(), 100) - _LABEL_WIDTH, 20)
    for position, remark in enumerate(remarks):
        if position == 0 or remark.role == "user":
            terminal.say()
        label = terminal.printable(remark.role)[: _LABEL_WIDTH - 1]
        text = ": ".join(filter(None, (remark.about, remark.text.strip() or "(empty)")))
        for paragraph in text.replace("\r\n", "\n").expandtabs(4).split("\n"):
            for line in Text(terminal.printable(paragraph)).wrap(console, width):
                terminal.say(f"{label:{_LABEL_WIDTH}}{line.plain}".rstrip())
                label = ""
