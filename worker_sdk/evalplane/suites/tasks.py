"""What a task is, and how the tasks of a suite are found."""

import re
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from inspect import iscoroutinefunction, isgeneratorfunction
from pathlib import Path
from types import ModuleType
from typing import Literal, get_args, overload

from evalplane.errors import InvalidInput
from evalplane.suites.app import App

Tier = Literal["required", "frontier"]
CheckFunction = Callable[[App], object]

CHECK_SECONDS = 30.0


@dataclass(frozen=True)
class Check:
    name: str
    function: CheckFunction
    timeout: float = CHECK_SECONDS


@overload
def check(function: CheckFunction, /) -> Check: ...
@overload
def check(*, timeout: float) -> Callable[[CheckFunction], Check]: ...
def check(
    function: CheckFunction | None = None, /, *, timeout: float = CHECK_SECONDS
) -> Check | Callable[[CheckFunction], Check]:
    """Make a check of a function that takes an `App`. It fails by raising or returning False."""

    def decorate(function: CheckFunction) -> Check:
        # The body of either would never run, so the check would always pass.
        if iscoroutinefunction(function) or isgeneratorfunction(function):
            raise InvalidInput(f'check "{function.__name__}" must be a plain def, with no yield')
        return Check(function.__name__, function, timeout)

    return decorate(function) if function else decorate


@dataclass(frozen=True)
class Task:
    name: str
    prompts: Sequence[str]
    checks: Sequence[Check]
    tier: Tier = "frontier"
    files: Mapping[str, str] = field(default_factory=dict)
    """Text by relative path, seeded in the workspace before the first prompt."""
    folder: Path | None = None
    """The suite's folder, which `discover` fills in."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.name):
            raise InvalidInput(f'task name "{self.name}" may hold only letters, digits and _ . -')
        if problem := self._problem():
            raise InvalidInput(f'task "{self.name}" {problem}')

    def _problem(self) -> str | None:
        if self.tier not in get_args(Tier):
            return f'has the tier "{self.tier}"; use "required" or "frontier"'
        texts = [isinstance(prompt, str) and prompt.strip() for prompt in self.prompts]
        if isinstance(self.prompts, str) or not texts or not all(texts):
            return "needs a list of prompts, each with some text"
        if not all(isinstance(each, Check) for each in self.checks):
            return "has a check without the @check decorator"
        names = [each.name for each in self.checks]
        if repeated := [name for name in names if names.count(name) > 1]:
            return f'has two checks named "{repeated[0]}"'
        for name, text in self.files.items():
            if Path(name).is_absolute() or ".." in Path(name).parts or not isinstance(text, str):
                return f'cannot ship "{name}": files maps a path inside the workspace to text'
        return None

    def solutions(self, kind: Literal["reference", "flawed"]) -> list[Path]:
        """The known apps of one kind. Each is a file to install as app.py."""
        if self.folder is None:
            return []
        return sorted((self.folder / "solutions" / self.name).glob(f"{kind}*.py"))


def discover(directory: str | Path) -> list[Task]:
    """Load the task of each .py file in a folder, apart from files that start with _ or a dot."""
    folder = Path(directory).resolve()
    tasks: dict[str, Task] = {}
    for file in sorted(folder.glob("[!_.]*.py")):
        task = _load(file)
        if task.name in tasks:
            raise InvalidInput(f'{file}: another file has a task named "{task.name}"')
        tasks[task.name] = replace(task, folder=folder)
    if not tasks:
        raise InvalidInput(f"{directory} is not a folder with task files (*.py)")
    return list(tasks.values())


def _load(file: Path) -> Task:
    module = ModuleType(f"evalplane_task_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        # Under python -O, a check would lose its asserts and pass.
        exec(compile(file.read_bytes(), file, "exec", optimize=0), vars(module))
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(file)]
        cause = error if isinstance(error, InvalidInput) else f"{type(error).__name__}: {error}"
        raise InvalidInput(f"{file}{lines[-1] if lines else ''}: {cause}") from error
    tasks = [value for value in vars(module).values() if isinstance(value, Task)]
    if len(tasks) != 1:
        raise InvalidInput(
            f"{file} defines {len(tasks)} tasks; define one, or start the file's name with _"
        )
    (task,) = tasks
    for value in vars(module).values():
        if isinstance(value, Check) and value not in task.checks:
            raise InvalidInput(f'{file}: check "{value.name}" is missing from the task\'s checks')
    if not task.checks:
        raise InvalidInput(f'{file}: task "{task.name}" has no checks')
    return task
