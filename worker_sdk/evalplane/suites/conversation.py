"""Takes an agent through its prompts within its time, and tells how that ended."""

import contextlib
import enum
import json
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from evalplane import json_text
from evalplane.errors import InvalidInput
from evalplane.suites.agents import Agent
from evalplane.suites.sessions.session import Effort, OutOfTurns, Setting
from evalplane.v1.runs_pb2 import ERROR_KIND_AGENT
from evalplane.worker import AbortReason, AbortSignal, failures

DEFAULT_AGENT_SECONDS = 600.0


class Ending(enum.StrEnum):
    FINISHED = "finished"
    AGENT_ERROR = "agent error"
    INFRASTRUCTURE_ERROR = "infrastructure error"
    OUT_OF_TURNS = "out of turns"
    OUT_OF_TIME = "out of time"


@dataclass
class Conversation:
    ending: Ending = Ending.FINISHED
    error: BaseException | None = None
    turns: list[Effort] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def error_line(self) -> str:
        if self.error is None:
            return ""
        return failures.describe(self.error, ERROR_KIND_AGENT).message.partition("\n")[0]

    @property
    def last_reply(self) -> str:
        last = self.history[-1] if self.history else {}
        return str(last.get("content") or "") if last.get("role") == "assistant" else ""

    def record(self) -> dict[str, Any]:
        return {
            "ending": self.ending,
            "error": self.error_line,
            "turns": len(self.turns),
            "seconds": self.seconds,
            **asdict(Effort.total(self.turns)),
            "history": _storable_history(self.history),
        }


@contextlib.contextmanager
def time_limit(seconds: float, outer: AbortSignal | None = None) -> Iterator[AbortSignal]:
    """A signal that fires after `seconds`, with `outer`, or on leaving."""
    signal = AbortSignal()
    timer = threading.Timer(seconds, signal.abort, [AbortReason.TIMED_OUT])
    timer.daemon = True
    timer.start()
    if outer:
        outer.add_callback(signal.abort)
    try:
        yield signal
    finally:
        timer.cancel()
        signal.abort(AbortReason.NO_LONGER_NEEDED)


def converse(agent: Agent, setting: Setting, prompts: Sequence[str]) -> Conversation:
    """What the agent raises is returned, so that no fault of its own earns it another try."""
    conversation, started_at = Conversation(), time.monotonic()
    turns = conversation.turns
    try:
        with contextlib.closing(agent(setting)) as session:
            try:
                for prompt in prompts:
                    setting.signal.raise_if_aborted()
                    turns.append(Effort())  # what a turn that dies took is unknown
                    if isinstance(effort := session.send(prompt), Effort):
                        turns[-1] = effort
            finally:
                conversation.history = session.history
    except OutOfTurns as limit:
        turns[-1:] = [limit.effort or Effort()]
        conversation.ending = Ending.OUT_OF_TURNS
    except (Exception, SystemExit) as error:
        is_agents = failures.describe(error, ERROR_KIND_AGENT).kind == ERROR_KIND_AGENT
        conversation.ending = Ending.AGENT_ERROR if is_agents else Ending.INFRASTRUCTURE_ERROR
        conversation.error = error
    # Being cut off may well look like a broken connection.
    if setting.signal.aborted:
        conversation.ending, conversation.error = Ending.OUT_OF_TIME, None
    conversation.seconds = time.monotonic() - started_at
    return conversation


def _storable_history(history: object) -> object:
    """An output that is refused scores 0, and a diagnostic must never decide a score."""
    try:
        text = json_text.dump([[history]], "the history")  # nested as deep as it will be
        json_text.check_size(2 * len(text), "the history")
    except InvalidInput:
        return [{"role": "system", "content": "The history is not JSON, or is over 8 MiB."}]
    return json.loads(text)[0][0]
