"""What a run function is handed. Each run parses its own copy of the JSON, on first use."""

import json
import os
import sys
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT, Item
from evalplane.v1.leases_pb2 import AssignedRun, AssignedVersion
from evalplane.worker.abort import AbortSignal

if TYPE_CHECKING:
    from evalplane.tracing.runs import RunSpans

_UNPARSED: Any = object()


class RunVersion:
    _content = _UNPARSED

    def __init__(self, version: AssignedVersion) -> None:
        self._version = version

    @property
    def id(self) -> str:
        return self._version.id

    @property
    def subject(self) -> str:
        return self._version.subject

    @property
    def number(self) -> int:
        return self._version.number

    @property
    def content_json(self) -> str:
        return self._version.content_json

    @property
    def content(self) -> Any:
        if self._content is _UNPARSED:
            self._content = json.loads(self._version.content_json)
        return self._content

    def __repr__(self) -> str:
        return f"<RunVersion {self.id}>"


class RunItem:
    _input = _UNPARSED
    _expected = _UNPARSED

    def __init__(self, item: Item) -> None:
        self._item = item

    @property
    def id(self) -> str:
        """The id that the item was imported with, or empty."""
        return self._item.id

    @property
    def input(self) -> Any:
        if self._input is _UNPARSED:
            self._input = json.loads(self._item.input_json)
        return self._input

    @property
    def expected(self) -> Any:
        """None when the item has none; `has_expected` tells that from a JSON null."""
        if self._expected is _UNPARSED:
            self._expected = parse_expected(self._item)
        return self._expected

    @property
    def has_expected(self) -> bool:
        return self._item.HasField("expected_json")

    @property
    def tags(self) -> list[str]:
        return list(self._item.tags)

    @property
    def split(self) -> Literal["dev", "holdout"]:
        return "holdout" if self._item.split == SPLIT_HOLDOUT else "dev"


class Run:
    """One version on one item, once."""

    # Defaults on the class cost a run nothing.
    pins: Mapping[str, RunVersion] = MappingProxyType({})  # by subject, in place of the live ones
    spans: "RunSpans | None" = None

    def __init__(
        self, assigned: AssignedRun, version: AssignedVersion, pins: Iterable[AssignedVersion] = ()
    ) -> None:
        self._assigned = assigned
        self.version = RunVersion(version)
        self.item = RunItem(assigned.item)
        self.signal = AbortSignal()
        if pins:
            self.pins = MappingProxyType({pin.subject: RunVersion(pin) for pin in pins})

    @property
    def experiment_id(self) -> int:
        return self._assigned.claim.experiment_id

    @property
    def trial(self) -> int:
        """From 0."""
        return self._assigned.trial

    @property
    def attempt(self) -> int:
        """From 1."""
        return self._assigned.claim.attempt

    @property
    def trace_id(self) -> str:
        """This attempt's, in hex. A run that no server assigned gets a random one."""
        given = self._assigned.trace_id or vars(self).setdefault("_trace_id", os.urandom(16))
        return given.hex()

    @property
    def trace(self) -> dict[str, Any]:
        """Keyword arguments that put a tracer's spans in this run's trace, from any thread."""
        return {"run": self}

    def version_of(self, subject: str) -> RunVersion | None:
        """The version that this run names for `subject`: its own, or a pinned one."""
        return self.version if subject == self.version.subject else self.pins.get(subject)

    def __repr__(self) -> str:
        return f"<Run of {self.version.id} in experiment {self.experiment_id}>"


def parse_expected(item: Item) -> Any:
    return json.loads(item.expected_json or "null")


CURRENT_RUN: ContextVar[Run | None] = ContextVar("evalplane.run", default=None)


def current_run() -> Run | None:
    """The run on whose behalf this code is running, or None outside one."""
    return CURRENT_RUN.get()


def make_current(run: Run) -> None:
    """For a context of the run's own, since nothing undoes this."""
    CURRENT_RUN.set(run)
    if "opentelemetry.trace" in sys.modules:
        from evalplane.tracing.joining import join

        join(run)
