"""The managed harness: an agent whose prompt, model and parameters are a subject's version."""

from importlib.util import find_spec

from evalplane.errors import EvalplaneError

if find_spec("openai") is None:
    raise EvalplaneError("calling a model needs openai; pip install 'evalplane[openai]'")

from evalplane.harness.chat import Chat, Completion
from evalplane.harness.items import user_turns
from evalplane.harness.managed import Conversation, Harness
from evalplane.harness.reply import Reply, StepLimitReached, ToolCall
from evalplane.harness.tool_loop import ToolLoop
from evalplane.worker.waiting import Awaiting, blocking

__all__ = [
    "Awaiting",
    "Chat",
    "Completion",
    "Conversation",
    "Harness",
    "Reply",
    "StepLimitReached",
    "ToolCall",
    "ToolLoop",
    "blocking",
    "user_turns",
]
