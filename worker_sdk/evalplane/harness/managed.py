"""The harness that an app holds, and its conversations."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from evalplane.errors import InvalidInput
from evalplane.harness.chat import Message
from evalplane.harness.content import read_content
from evalplane.harness.items import UserMessage, user_turns
from evalplane.harness.reply import Reply
from evalplane.harness.tool_loop import ToolLoop
from evalplane.harness.usable import UsableVersions
from evalplane.resolving import Resolution
from evalplane.worker import AsyncEvalWorker, EvalWorker, Run, current_run
from evalplane.worker.waiting import Awaiting, Waiter, blocking

if TYPE_CHECKING:
    from evalplane.client.harnesses import HarnessCalls


class Harness:
    """Safe to share between threads and tasks. Each `_async` method is the other's twin."""

    def __init__(
        self, plane: "HarnessCalls", name: str, bootstrap: Mapping[str, Any] | None, loop: ToolLoop
    ) -> None:
        self.subject = f"harness:{name.removeprefix('harness:')}"
        if bootstrap is not None:
            read_content(bootstrap, loop.tools, f"the bootstrap of {self.subject}")
        self._bootstrap = ... if bootstrap is None else copy.deepcopy(bootstrap)
        in_code = Resolution(self.subject, self._bootstrap, None, "bootstrap")
        self._usable = UsableVersions(loop.tools, None if bootstrap is None else in_code)
        self._plane = plane
        self._loop = loop

    def resolve(self, session: str | None = None) -> Resolution:
        """The version that a turn would use now."""
        resolve = functools.partial(self._plane.resolve, self.subject, bootstrap=self._bootstrap)
        wanted = resolve(sticky_key=session)
        if current_run():  # which must be judged on its own version or fail
            return wanted
        return self._usable.choose(wanted, wanted if session is None else resolve())

    def conversation(
        self, *, session: str | None = None, messages: Iterable[Message] = ()
    ) -> "Conversation":
        return Conversation(self, session, messages)

    def turn(self, message: UserMessage, *, session: str | None = None) -> Reply:
        """Answer one message, with no history."""
        return self.conversation(session=session).turn(message)

    async def turn_async(self, message: UserMessage, *, session: str | None = None) -> Reply:
        return await self.conversation(session=session).turn_async(message)

    def run(self, run: Run) -> str:
        """A run function: takes the item's turns through a conversation, to the last answer."""
        return blocking(lambda waiter: self._converse(waiter, run))

    async def run_async(self, run: Run) -> str:
        return await self._converse(Awaiting(), run)

    def eval_worker(
        self, *, run: Callable[[Run], object] | None = None, **options: Any
    ) -> EvalWorker:
        """Bootstrap the subject, and return its worker. The options are `Client.eval_worker`'s."""
        self.resolve()
        return EvalWorker(
            self._plane.endpoint, subjects=[self.subject], run=run or self.run, **options
        )

    async def eval_worker_async(
        self, *, run: Callable[[Run], object] | None = None, **options: Any
    ) -> AsyncEvalWorker:
        await Awaiting().call(self.resolve)
        return AsyncEvalWorker(
            self._plane.endpoint, subjects=[self.subject], run=run or self.run_async, **options
        )

    async def _converse(self, waiter: Waiter, run: Run) -> str:
        conversation = self.conversation()
        for message in user_turns(run.item.input):
            reply = await conversation._turn(waiter, message)
        return reply.text

    async def _answer(self, waiter: Waiter, messages: list[Message], session: str | None) -> Reply:
        resolution = await waiter.call(lambda: self.resolve(session))
        version_id = resolution.version_id
        # All that the user has said, so that the trace can become an item that replays it.
        turns = [message["content"] for message in messages if message["role"] == "user"]
        with self._plane.harness_tracer(
            self.subject,
            name="turn",
            version_id=version_id,
            session=session,
            input=turns[0] if len(turns) == 1 else {"turns": turns},
        ) as tracer:
            content = read_content(resolution.content, self._loop.tools, version_id or self.subject)
            reply = await self._loop.answer(waiter, tracer, content, version_id, messages)
            tracer.set_output(reply.text)
        return reply


class Conversation:
    """Takes one turn at a time. A turn that raises adds nothing to `messages`."""

    def __init__(self, harness: Harness, session: str | None, messages: Iterable[Message]) -> None:
        self.session = session
        self.messages = list(messages)
        self._harness = harness

    def turn(self, message: UserMessage) -> Reply:
        return blocking(lambda waiter: self._turn(waiter, message))

    async def turn_async(self, message: UserMessage) -> Reply:
        return await self._turn(Awaiting(), message)

    async def _turn(self, waiter: Waiter, message: UserMessage) -> Reply:
        if not isinstance(message, str | list):
            raise InvalidInput(
                f"a message must be a string or a list of parts, not {type(message).__name__}"
            )
        asked = [*self.messages, {"role": "user", "content": message}]
        reply = await self._harness._answer(waiter, asked, self.session)
        self.messages += reply.messages
        return reply
