"""What a workflow's run function is handed."""

from typing import Any

from evalplane.worker import Run
from evalplane.workflows.world import World


class WorkflowRun:
    """All that a Run has, and a `world` that traces into it."""

    def __init__(self, run: Run, world: World) -> None:
        self._run = run
        self.world = world

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_run"), name)

    @property
    def content(self) -> Any:
        return self._run.version.content

    definition = content

    @property
    def input(self) -> Any:
        return self._run.item.input
