"""Finds the function that MODULE:FUNCTION names, and makes a worker of it."""

import contextlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from evalplane.cli.terminal import logs_as_notices
from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.worker import strays


@contextlib.contextmanager
def running_user_code() -> Iterator[None]:
    """Keep the user's prints off stdout, which may be JSON, and show what the worker logs."""
    with (
        contextlib.redirect_stdout(sys.stderr),
        logs_as_notices("evalplane"),
        strays.only_working(),
    ):
        yield


def worker_arguments(
    target: str | None, grade: str | None, concurrency: int | None
) -> dict[str, Any]:
    with running_user_code():
        arguments: dict[str, Any] = {"run": load_function(target) if target else None}
        if grade:
            arguments["grade"] = load_function(grade)
    if concurrency:
        arguments["concurrency"] = concurrency
    return arguments


def load_function(target: str) -> Callable[..., Any]:
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise InvalidInput(
            f"{quoted(target)} must be MODULE:FUNCTION, such as agent:answer or src/agent.py:answer"
        )
    module = _load_module(source)
    function: object = module
    for part in name.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        own = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        ]
        hint = f"; it has {', '.join(own)}" if own else ""
        raise InvalidInput(f"{source} has no function {quoted(name)}{hint}")
    return function


def _load_module(source: str) -> ModuleType:
    _search_first(Path.cwd())
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise InvalidInput(f"there is no file {source}")
    try:
        return _run_file(Path(source).resolve()) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise InvalidInput(
                f"there is no module {quoted(source)} in {Path.cwd()} or on Python's path"
            ) from None
        raise InvalidInput(f"importing {source} failed: {_cause_and_place(error)}") from error


@cache
def _run_file(path: Path) -> ModuleType:
    _search_first(path.parent)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None
    assert spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    return module


def _search_first(directory: Path) -> None:
    if str(directory) not in sys.path:
        sys.path.insert(0, str(directory))


def _cause_and_place(error: BaseException) -> str:
    cause = f"{type(error).__name__}: {error}"
    top_levels = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"
    ]
    # A syntax error names its own place, and the frames before the user's are this program's.
    if isinstance(error, SyntaxError) or not top_levels:
        return cause
    return f"{cause} ({Path(top_levels[-1].filename).name}, line {top_levels[-1].lineno})"
