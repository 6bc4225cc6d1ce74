"""Spans in the order of their tree, whatever their parent ids claim."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from evalplane.v1.traces_pb2 import Span


class Node(NamedTuple):
    depth: int
    span: Span


def attributes_of(span: Span) -> dict[str, Any]:
    return dict(json.loads(span.attributes_json or "{}"))


def subject_of(attributes: dict[str, Any]) -> str:
    return str(attributes.get("evalplane.subject", ""))


def depth_first(spans: Sequence[Span]) -> list[Node]:
    """Every span once, siblings by their start. An orphan, or a cycle's first span, is a root."""
    by_start = sorted(spans, key=lambda span: span.started_at.ToNanoseconds())
    children = defaultdict(list)
    for span in by_start:
        children[span.parent_id].append(span)
    ids = {span.id for span in spans}
    roots = [span for span in by_start if span.parent_id not in ids]
    nodes: dict[str, Node] = {}
    # No root leads into a cycle, so every span then gets a turn as one.
    pending = [Node(0, span) for span in reversed([*roots, *by_start])]
    while pending:
        depth, span = node = pending.pop()
        if span.id not in nodes:
            nodes[span.id] = node
            pending += [Node(depth + 1, child) for child in reversed(children[span.id])]
    return list(nodes.values())
