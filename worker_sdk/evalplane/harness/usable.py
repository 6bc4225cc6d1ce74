"""Keeps production answering when the code cannot use the version, as after a tool's renaming."""

import copy
import logging
from collections.abc import Collection

from evalplane.errors import InvalidInput
from evalplane.harness.content import read_content
from evalplane.resolving import Resolution

log = logging.getLogger("evalplane")


class UsableVersions:
    def __init__(self, tool_names: Collection[str], bootstrap: Resolution | None) -> None:
        self._tool_names = tool_names
        self._fallback = bootstrap  # then the last live version that was usable
        self._logged: set[str | None] = set()

    def choose(self, wanted: Resolution, live: Resolution) -> Resolution:
        """`wanted`, unless it is unusable and there is something else."""
        # Only a live version is kept, since a trial's candidate is not for every session.
        known = self._fallback and self._fallback.version_id == live.version_id
        if not known and not self._problem(live):
            self._fallback = copy.deepcopy(live)
        if not self._fallback or not (problem := self._problem(wanted)):
            return wanted
        if wanted.version_id not in self._logged:
            self._logged.add(wanted.version_id)
            log.warning("%s; turns use %s", problem, self._fallback.version_id or "the bootstrap")
        return copy.deepcopy(self._fallback)

    def _problem(self, version: Resolution) -> InvalidInput | None:
        try:
            read_content(version.content, self._tool_names, version.version_id or version.subject)
        except InvalidInput as error:
            return error
        return None
