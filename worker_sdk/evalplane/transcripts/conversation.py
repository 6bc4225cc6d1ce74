"""What was said in a trace, each thing once, though every model call carries the whole history."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from evalplane.transcripts.messages import (
    CALL,
    RESULT,
    Remark,
    as_text,
    is_chat,
    opened,
    remarks_in,
    tool_remark,
)
from evalplane.transcripts.tree import Node, attributes_of, subject_of
from evalplane.v1.traces_pb2 import Span


def conversation(nodes: Sequence[Node]) -> list[Remark]:
    reader = _Reader()
    for depth, span in nodes:
        reader.leave_to(depth)
        reader.enter(span)
    reader.leave_to(0)
    return [remark for remark in reader.remarks if remark]


class _History:
    """One subject's remarks so far. It counts them, since a person may say "yes" twice."""

    def __init__(self) -> None:
        self._heard: Counter[tuple[str, ...]] = Counter()
        self._tools: dict[str, str] = {}
        self.unanswered: Counter[str] = Counter()

    def hear(self, remark: Remark) -> Remark:
        self._heard.update(_identities(remark))
        if remark.role == CALL:
            self._tools[remark.call_id] = remark.about
            self.unanswered[remark.about] += 1
        elif remark.role == RESULT:
            remark = remark._replace(about=remark.about or self._tools.get(remark.call_id, ""))
            self.unanswered -= Counter([remark.about])
        return remark

    def news_in(self, carried: Iterable[Remark]) -> list[Remark]:
        counts: Counter[tuple[str, ...]] = Counter()
        news = []
        for remark in carried:
            identities = _identities(remark)
            counts.update(identities)
            if all(counts[identity] > self._heard[identity] for identity in identities):
                news.append(self.hear(remark))
        return news


def _identities(remark: Remark) -> list[tuple[str, ...]]:
    """A tool's span may word its result otherwise than the model was told, so ids count too."""
    by_text = (remark.role, remark.about if remark.role == CALL else "", remark.text)
    return [by_text, (remark.role, remark.call_id)] if remark.call_id else [by_text]


@dataclass
class _OpenSpan:
    span: Span
    attributes: dict[str, Any]
    history: _History
    start: int  # the place of its input among the remarks


class _Reader:
    def __init__(self) -> None:
        self.remarks: list[Remark | None] = []
        self._open: list[_OpenSpan] = []
        self._histories: defaultdict[str, _History] = defaultdict(_History)
        self._last_place: dict[str, int] = {}

    def enter(self, span: Span) -> None:
        attributes = attributes_of(span)
        subject = subject_of(attributes)
        history = self._open[-1].history if self._open and not subject else self._histories[subject]
        self._open.append(_OpenSpan(span, attributes, history, len(self.remarks)))
        self.remarks.append(None)

        carried = [
            *remarks_in(attributes.get("gen_ai.system_instructions"), "system"),
            *remarks_in(attributes.get("gen_ai.input.messages"), "user"),
        ]
        self._add(history.news_in(carried))
        tool = attributes.get("gen_ai.tool.name")
        if tool and not history.unanswered[as_text(tool)]:
            self._add([history.hear(_tool_remark(CALL, "arguments", attributes))])

    def leave_to(self, depth: int) -> None:
        while len(self._open) > depth:
            self._leave(self._open.pop())

    def _leave(self, left: _OpenSpan) -> None:
        span, attributes, history = left.span, left.attributes, left.history
        # A span's own input, output and error mostly repeat what was said inside it.
        if own_input := self._own("input", "user", left):
            self.remarks[left.start] = history.hear(own_input)
            self._last_place[own_input.text] = left.start

        replies = list(remarks_in(attributes.get("gen_ai.output.messages"), "assistant"))
        self._add(history.hear(r) for r in replies if not self._said_since(left.start + 1, r.text))
        if "gen_ai.tool.name" in attributes:
            result = _tool_remark(RESULT, "result", attributes)
            if "gen_ai.tool.call.result" in attributes:
                self._add([history.hear(result)])
            elif span.failed:
                history.hear(result)
        if own_output := self._own("output", "assistant", left):
            self._add([history.hear(own_output)])
        error = span.status_message or "failed"
        if span.failed and not self._said_since(left.start + 1, error):
            self._add([Remark("error", error, span.name)])

    def _own(self, field: str, speaker: str, left: _OpenSpan) -> Remark | None:
        if f"evalplane.{field}" not in left.attributes:
            return None
        value = opened(left.attributes[f"evalplane.{field}"])
        text, inside = as_text(value), left.start + 1
        if self._said_since(inside, text) or (is_chat(value) and any(self.remarks[inside:])):
            return None
        if left.attributes.get("gen_ai.operation.name") == "invoke_agent":
            return Remark(speaker, text)
        return Remark(field, text, subject_of(left.attributes) or left.span.name)

    def _said_since(self, place: int, text: str) -> bool:
        return self._last_place.get(text, -1) >= place

    def _add(self, remarks: Iterable[Remark]) -> None:
        for remark in list(remarks):
            self._last_place[remark.text] = len(self.remarks)
            self.remarks.append(remark)


def _tool_remark(role: str, field: str, attributes: dict[str, Any]) -> Remark:
    value, call_id = (attributes.get(f"gen_ai.tool.call.{key}") for key in (field, "id"))
    return tool_remark(role, value, attributes["gen_ai.tool.name"], call_id)
