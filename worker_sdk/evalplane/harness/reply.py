"""What a turn gives back."""

from dataclasses import dataclass
from typing import Any

from evalplane.harness.chat import Message
from evalplane.worker import Usage


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Any  # the model's text as it stands, if that is not JSON
    result: str  # as the model was told
    failed: bool


@dataclass(frozen=True)
class Reply:
    text: str
    messages: list[Message]  # this turn's, from the user's message to the answer
    tool_calls: list[ToolCall]
    usage: Usage
    version_id: str | None
    finish_reason: str | None


class StepLimitReached(Exception):
    """The model still wanted tools at the turn's last step. `reply` has what it did until then."""

    def __init__(self, message: str, reply: Reply) -> None:
        super().__init__(message)
        self.reply = reply
