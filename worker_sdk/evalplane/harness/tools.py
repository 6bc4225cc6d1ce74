"""Plain functions as tools that a model can call."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import pydantic
import pydantic_core

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.harness.problems import name_problems
from evalplane.worker.partials import bound_keywords
from evalplane.worker.waiting import Waiter

_TOOL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class BadToolCall(Exception):
    """The model asked for a tool, or gave arguments, that cannot be used."""


class Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name: str = getattr(function, "__name__", "")
        if not callable(function) or not _TOOL_NAME.fullmatch(self.name):
            raise InvalidInput(
                f"the tool {function!r} must be a function named with up to 64 ASCII characters"
            )
        self._function = function
        self._description = inspect.getdoc(function) or ""
        try:
            self._arguments = _arguments_model(function, self.name)
            self._schema = self._arguments.model_json_schema()
        except (pydantic.PydanticUserError, NameError) as error:
            reason = str(error).partition("\n")[0].partition(". ")[0]
            raise InvalidInput(
                f"the tool {quoted(self.name)} has a parameter that JSON cannot give: {reason}"
            ) from None

    def definition(self, description: str | None = None) -> dict[str, Any]:
        function = {
            "name": self.name,
            "description": self._description if description is None else description,
            "parameters": self._schema,
        }
        return {"type": "function", "function": function}

    async def call(self, waiter: Waiter, arguments_json: str) -> str:
        """Return the function's result as text, or raise BadToolCall or the function's error."""
        try:
            given = self._arguments.model_validate_json(arguments_json)
        except pydantic.ValidationError as error:
            raise BadToolCall(f"bad arguments for {self.name}: {name_problems(error)}") from None
        arguments = {
            str(field.alias): getattr(given, key)
            for key, field in self._arguments.model_fields.items()
        }
        result = await waiter.call_either(functools.partial(self._function, **arguments))
        if isinstance(result, str):
            return result
        return pydantic_core.to_json(result, fallback=str).decode()


def tools_by_name(functions: Iterable[Callable[..., Any]]) -> dict[str, Tool]:
    tools: dict[str, Tool] = {}
    for tool in map(Tool, functions):
        if tools.setdefault(tool.name, tool) is not tool:
            raise InvalidInput(f"two tools are named {quoted(tool.name)}; rename one")
    return tools


def _arguments_model(function: Callable[..., Any], name: str) -> type[pydantic.BaseModel]:
    fields: dict[str, Any] = {}
    bound = bound_keywords(function)
    if isinstance(function, functools.partial):  # update_wrapper would hide its bound arguments
        function = functools.partial(function.func, *function.args)
    for parameter in inspect.signature(function, eval_str=True).parameters.values():
        if parameter.name in bound:
            continue
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InvalidInput(
                f"the tool {quoted(name)} takes {parameter}; a model gives each argument by name"
            )
        kind = Any if parameter.annotation is parameter.empty else parameter.annotation
        default = ... if parameter.default is parameter.empty else parameter.default
        # Under an alias, a parameter may have a name that BaseModel uses, such as `json`.
        aliased = Annotated[kind, pydantic.Field(alias=parameter.name)]  # type: ignore[valid-type]
        fields[f"argument_{len(fields)}"] = (aliased, default)
    return pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)
