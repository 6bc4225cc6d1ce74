import dataclasses
import json
import os
import threading
from pathlib import Path
from urllib.parse import quote, unquote

from evalplane.workflows.world import Event, EventKind


class LocalWorld:
    """A World in memory or, given a folder, in a JSON Lines file per run.

    A value that is not JSON is kept as its `repr`.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._folder = None if folder is None else Path(folder)
        self._lock = threading.Lock()
        self._lines: dict[str, list[str]] = {}
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)

    def append(self, event: Event) -> None:
        try:
            line = json.dumps(vars(event), default=repr)
        except (TypeError, ValueError):  # a key that is no string, or a cycle
            line = json.dumps(vars(dataclasses.replace(event, value=repr(event.value))))
        with self._lock:
            if self._folder:
                with _file(self._folder, event.run_id).open("a") as log:
                    log.write(line + "\n")
            else:
                self._lines.setdefault(event.run_id, []).append(line)

    def events(self, run_id: str) -> list[Event]:
        with self._lock:
            if self._folder and (file := _file(self._folder, run_id)).exists():
                # What follows the last line break was cut short by a crash.
                lines = file.read_text().split("\n")[:-1]
            else:
                lines = list(self._lines.get(run_id, ()))
        records = map(json.loads, lines)
        return [Event(**record | {"kind": EventKind(record["kind"])}) for record in records]

    def run_ids(self) -> list[str]:
        with self._lock:
            if self._folder:
                return sorted(unquote(file.stem) for file in self._folder.glob("*.jsonl"))
            return sorted(self._lines)


def _file(folder: Path, run_id: str) -> Path:
    return folder / f"{quote(run_id, safe='')}.jsonl"
