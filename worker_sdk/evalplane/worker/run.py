"""What a run function is handed. Each run parses its own copy of the JSON, on first use."""

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar, copy_context
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, TypeVar, cast

from evalplane.json_text import load_checked
from evalplane.v1.datasets_pb2 import SPLIT_HOLDOUT, Item
from evalplane.v1.leases_pb2 import AssignedRun, AssignedVersion
from evalplane.worker.abort import AbortSignal

if TYPE_CHECKING:
    from evalplane.tracing.runs import RunSpans

P = ParamSpec("P")
T = TypeVar("T")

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
            self._content = load_checked(self._version.content_json)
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
            self._input = load_checked(self._item.input_json)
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
    grading = False
    ended = False  # `run` and `grade` have returned
    invalid_because: str | None = None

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
        """Keyword arguments that make this run current inside a tracer, on any thread."""
        return {"run": self}

    def bind(self, function: Callable[P, T]) -> Callable[P, T]:
        """Return `function`, to be called inside this run from any thread or task."""
        context = copy_context()  # so that its spans nest under the one that is open now

        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            with as_current(self):
                return function(*args, **kwargs)

        @functools.wraps(function)
        def bound(*args: P.args, **kwargs: P.kwargs) -> T:
            return context.copy().run(call, *args, **kwargs)

        @functools.wraps(function)
        async def bound_async(*args: P.args, **kwargs: P.kwargs) -> Any:
            with as_current(self):
                return await cast(Any, function(*args, **kwargs))

        return cast(Callable[P, T], bound_async) if inspect.iscoroutinefunction(function) else bound

    def version_of(self, subject: str) -> RunVersion | None:
        """The version that this run names for `subject`: its own, or a pinned one."""
        return self.version if subject == self.version.subject else self.pins.get(subject)

    def __repr__(self) -> str:
        return f"<Run of {self.version.id} in experiment {self.experiment_id}>"


def parse_expected(item: Item) -> Any:
    return load_checked(item.expected_json or "null")


CURRENT_RUN: ContextVar[Run | None] = ContextVar("evalplane.run", default=None)


def current_run() -> Run | None:
    """The run on whose behalf this code is running, or None outside one."""
    return CURRENT_RUN.get()


def make_current(run: Run) -> None:
    """For a context of the run's own, since nothing undoes this."""
    CURRENT_RUN.set(run)
    _join_trace(run)


@contextlib.contextmanager
def as_current(run: Run | None) -> Iterator[None]:
    """Make `run`, if there is one, current for a while."""
    if run is None or run is current_run():
        yield
        return
    token, leave_trace = CURRENT_RUN.set(run), _join_trace(run)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # a generator was closed from another context
            CURRENT_RUN.reset(token)
            if leave_trace:
                leave_trace()


def _join_trace(run: Run) -> Callable[[], None] | None:
    # The app may first import OpenTelemetry inside the run, and a holdout's spans must be sealed.
    if "opentelemetry.trace" in sys.modules or run.item.split == "holdout":
        return _joining()(run)
    return None


@functools.cache
def _joining() -> Callable[[Run], Callable[[], None]]:
    from evalplane.tracing.joining import join

    return join
