"""What a managed harness's version may say."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.harness.problems import name_problems


class Parameters(BaseModel, extra="forbid", strict=True):
    """A closed list, since some gateways take an endpoint, headers or a key from the body."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    repetition_penalty: float | None = None
    logit_bias: dict[str, float] | None = None
    seed: int | None = None
    stop: str | list[str] | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    reasoning_effort: str | None = None
    verbosity: str | None = None
    response_format: dict[str, Any] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None


def _harmless_in_url(model: str) -> str:
    """Azure's client puts the model in the request's path."""
    if any(mark in model for mark in ("..", "?", "#", "%")):
        raise ValueError("a model's name has no .., ?, # or %")
    return model


class Content(BaseModel, extra="forbid", strict=True):
    model: Annotated[str, Field(min_length=1), AfterValidator(_harmless_in_url)]
    system: str = ""
    parameters: Parameters = Parameters()
    tools: list[str] | None = None
    tool_descriptions: dict[str, str] = {}
    app: Any = None


def read_content(content: object, tool_names: Collection[str], what: str) -> Content:
    """Raise InvalidInput that names `what` and the field."""
    try:
        read = Content.model_validate(content)
    except ValidationError as error:
        raise InvalidInput(f"{what} is unusable: {name_problems(error)}") from None
    for field, names in (("tools", read.tools), ("tool_descriptions", read.tool_descriptions)):
        for name in names or ():
            if name not in tool_names:
                raise InvalidInput(
                    f"{what} is unusable: {quoted(field)} names {quoted(name)}; "
                    f"the harness's tools are {', '.join(tool_names) or 'none'}"
                )
    return read
