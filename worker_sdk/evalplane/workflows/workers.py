"""What a workflow's run function is handed, and workers that find their subjects as they start."""

import asyncio
from collections.abc import Callable
from typing import Any

from evalplane.connection import Endpoint
from evalplane.worker import AsyncEvalWorker, EvalWorker, Run, RunSummary
from evalplane.worker.eval_worker import _Worker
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


class _Finding(_Worker):
    def __init__(self, endpoint: Endpoint, find: Callable[[], list[str]], **options: Any) -> None:
        super().__init__(endpoint, subjects=["(not found yet)"], **options)
        self._find = find
        self._found = False

    def _find_subjects(self, *, again: bool) -> None:
        if again or not self._found:
            self._greeting.subjects[:] = self._find()
            self._found = True


class FindingWorker(_Finding, EvalWorker):
    def start(self) -> None:
        self._find_subjects(again=True)
        super().start()

    def run_once(self) -> RunSummary:
        self._find_subjects(again=False)
        return super().run_once()


class AsyncFindingWorker(_Finding, AsyncEvalWorker):
    async def start(self) -> None:
        await asyncio.to_thread(self._find_subjects, again=True)
        await super().start()

    async def run_once(self) -> RunSummary:
        await asyncio.to_thread(self._find_subjects, again=False)
        return await super().run_once()
