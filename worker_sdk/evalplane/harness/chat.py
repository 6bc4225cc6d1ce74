"""One call to a chat-completions endpoint, through the official client."""

import functools
import json
import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import openai
from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, ValidationError

from evalplane.errors import InvalidInput
from evalplane.harness.problems import name_problems
from evalplane.worker import InfrastructureError
from evalplane.worker.threads import on_thread
from evalplane.worker.waiting import Waiter, on_shared_loop

Message: TypeAlias = dict[str, Any]
OpenAIClient: TypeAlias = openai.OpenAI | openai.AsyncOpenAI


def _as_json_text(arguments: object) -> object:
    """Compatible servers also send an object, or nothing for a tool without arguments."""
    return arguments if arguments and isinstance(arguments, str) else json.dumps(arguments or {})


def _or_new_id(call_id: object) -> object:
    return call_id or f"call_{uuid.uuid4().hex}"


class _Function(BaseModel):
    name: str
    arguments: Annotated[str, BeforeValidator(_as_json_text)] = "{}"


class RequestedCall(BaseModel, extra="allow"):  # some providers want their extra fields back
    id: Annotated[str, BeforeValidator(_or_new_id)] = Field("", validate_default=True)
    type: str = "function"
    function: _Function


class _Said(BaseModel):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[RequestedCall] | None = None


class _Choice(BaseModel):
    message: _Said
    finish_reason: str | None = None


class _PromptDetails(BaseModel):
    cached_tokens: NonNegativeInt | None = None


class _Tokens(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Body(BaseModel):
    id: str | None = None
    model: str | None = None
    choices: list[_Choice] = Field(min_length=1)
    usage: _Tokens | None = None


@dataclass(frozen=True)
class Completion:
    text: str
    requested_calls: list[RequestedCall]
    finish_reason: str | None
    response_id: str | None
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None

    @property
    def message(self) -> Message:
        """As the next request repeats it."""
        if not self.requested_calls:
            return {"role": "assistant", "content": self.text}
        calls = [call.model_dump() for call in self.requested_calls]
        return {"role": "assistant", "content": self.text or None, "tool_calls": calls}


class Chat:
    """The endpoint of `client`, or else the one that OPENAI_BASE_URL names."""

    def __init__(self, client: OpenAIClient | None = None) -> None:
        if not isinstance(client, OpenAIClient | None):
            raise InvalidInput(
                f"client must be an openai.OpenAI or AsyncOpenAI, not {type(client).__name__}"
            )
        self._client = client

    async def complete(
        self,
        waiter: Waiter,
        model: str,
        messages: Sequence[Message],
        *,
        parameters: Mapping[str, Any] | None = None,
        tools: Sequence[Mapping[str, Any]] = (),
    ) -> Completion:
        """Raise the client's own errors, and InfrastructureError for a reply out of protocol."""
        # In `extra_body`, no parameter can be taken for an option of the client's.
        request: dict[str, Any] = {"model": model, "messages": messages, "extra_body": parameters}
        if tools:
            request["tools"] = tools
        try:
            response = await waiter.wait(lambda: self._send(request))
        except openai.APIStatusError as error:
            if error.status_code in (404, 405) and not _is_json_error(error.response.content):
                raise InfrastructureError(
                    f"no model endpoint answers at its address: HTTP {error.status_code}"
                ) from error
            raise
        return _read(response.http_response.content)

    async def _send(self, request: dict[str, Any]) -> Any:
        client = self._client or _client_of_environment()
        create: Any = client.chat.completions.with_raw_response.create
        if isinstance(client, openai.OpenAI):
            return await on_thread(lambda: create(**request))
        sending = create(**request)
        return await (sending if self._client else on_shared_loop(sending))


def _client_of_environment() -> openai.AsyncOpenAI:
    base_url = os.environ.get("OPENAI_BASE_URL")
    if not base_url:
        raise InfrastructureError(
            "no model endpoint is named; set OPENAI_BASE_URL, or pass client=openai.OpenAI()"
        )
    # Local servers want no key, and the client insists on one.
    return _shared_client(os.getpid(), base_url, os.environ.get("OPENAI_API_KEY") or "none")


@functools.cache
def _shared_client(pid: int, base_url: str, api_key: str) -> openai.AsyncOpenAI:
    """Async, because only cancelling a task hangs up on a request that is under way."""
    return openai.AsyncOpenAI(base_url=base_url, api_key=api_key)


def _is_json_error(content: bytes) -> bool:
    """Whether the endpoint itself refused, as for an unknown model, and not a proxy before it."""
    try:
        body = json.loads(content)
    except ValueError:
        return False
    return isinstance(body, dict) and ("error" in body or body.get("object") == "error")


def _read(content: bytes) -> Completion:
    try:
        body = _Body.model_validate_json(content)
    except ValidationError as error:
        raise InfrastructureError(
            f"the model endpoint's reply is not a chat completion: {name_problems(error)}; "
            f"it begins {content[:200].decode(errors='replace')!r}"
        ) from None
    choice, tokens = body.choices[0], body.usage or _Tokens()
    if choice.finish_reason == "error":
        raise InfrastructureError("the model endpoint failed in the middle of its reply")
    return Completion(
        text=choice.message.content or choice.message.refusal or "",
        requested_calls=choice.message.tool_calls or [],
        finish_reason=choice.finish_reason,
        response_id=body.id,
        model=body.model,
        input_tokens=tokens.prompt_tokens,
        output_tokens=tokens.completion_tokens,
        cached_tokens=(tokens.prompt_tokens_details or _PromptDetails()).cached_tokens,
    )
