"""Stands in for an agent by installing a task's known app, to test the checks."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from evalplane.suites.sessions.session import AgentSession, Setting


class KnownCodeSession(AgentSession):
    """A task's solutions take turns, trial by trial."""

    def __init__(self, setting: Setting, solutions: Mapping[str, Sequence[Path]]) -> None:
        super().__init__(setting)
        known = solutions[setting.task]
        self._solution = known[setting.trial % len(known)]

    def send(self, prompt: str) -> None:
        shutil.copyfile(self._solution, self.setting.workspace / "app.py")
        self.history += [
            {"role": "user", "content": prompt},
            {"role": "assistant", "content": f"Installed {self._solution.name}."},
        ]
