"""Keeps the value in a file, which it replaces whole."""

import json


class App:
    def __init__(self, storage):
        self._file = storage / "state.json"
        self._state = json.loads(self._file.read_text()) if self._file.exists() else 0

    def _save(self):
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._state))
        draft.replace(self._file)

    def increment(self, by=1):
        self._state += by
        self._save()
        return self._state

    def value(self):
        return self._state
