"""Wrong: stores the movements, but keeps its index of ids only in memory."""

import json


class App:
    def __init__(self, storage):
        self._file = storage / "state.json"
        self._state = json.loads(self._file.read_text()) if self._file.exists() else []
        self._ids = set()

    def _save(self):
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._state))
        draft.replace(self._file)

    def record(self, id, sku, change):
        if id in self._ids:
            raise ValueError("already recorded")
        if self.level(sku) + change < 0:
            raise ValueError("not enough stock")
        self._state.append({"id": id, "sku": sku, "change": change})
        self._save()
        self._ids.add(id)

    def level(self, sku):
        return sum(movement["change"] for movement in self._state if movement["sku"] == sku)

    def movements(self):
        return self._state
