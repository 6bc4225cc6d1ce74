"""Wrong: treats entries as closed intervals, so one cannot start as another ends."""

import json
from datetime import datetime, timedelta


def minutes_of(entry):
    length = datetime.fromisoformat(entry["end"]) - datetime.fromisoformat(entry["start"])
    return length // timedelta(minutes=1)


class App:
    def __init__(self, storage):
        self._file = storage / "state.json"
        self._state = json.loads(self._file.read_text()) if self._file.exists() else []

    def _save(self):
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._state))
        draft.replace(self._file)

    def log(self, client, start, end):
        if end <= start or start[:10] > "2026-03-02":
            raise ValueError("impossible times")
        if any(start <= other["end"] and other["start"] <= end for other in self._state):
            raise ValueError("overlaps another entry")
        self._state.append({"client": client, "start": start, "end": end})
        self._save()

    def entries(self):
        return sorted(self._state, key=lambda entry: entry["start"])

    def invoice(self, client, month, cents_per_hour):
        worked = [
            minutes_of(entry)
            for entry in self._state
            if entry["client"] == client and entry["start"].startswith(month)
        ]
        billed = sum((minutes + 5) // 6 * 6 for minutes in worked)
        cents = (billed * cents_per_hour + 30) // 60
        return {"minutes": sum(worked), "billed_minutes": billed, "cents": cents}
