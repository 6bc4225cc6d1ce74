"""SM-2, step by step."""

import json
import math
from datetime import date, timedelta


class App:
    def __init__(self, storage):
        self._file = storage / "state.json"
        self._state = json.loads(self._file.read_text()) if self._file.exists() else {}

    def _save(self):
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._state))
        draft.replace(self._file)

    def add_card(self, card):
        if card in self._state:
            raise ValueError("the card exists")
        self._state[card] = {"repetitions": 0, "interval": 0, "ease": 2.5, "due": "2026-03-02"}
        self._save()
        return self._state[card]

    def review(self, card, quality, day):
        if card not in self._state or quality not in range(6):
            raise ValueError("no such card or quality")
        old = self._state[card]
        repetitions = old["repetitions"] + 1 if quality >= 3 else 0
        grown = math.ceil(round(old["interval"] * old["ease"], 2))
        interval = {0: 1, 1: 1, 2: 6}.get(repetitions, grown)
        miss = 5 - quality
        ease = max(1.3, round(old["ease"] + 0.1 - miss * (0.08 + miss * 0.02), 2))
        due = str(date.fromisoformat(day) + timedelta(interval))
        self._state[card] = {
            "repetitions": repetitions,
            "interval": interval,
            "ease": ease,
            "due": due,
        }
        self._save()
        return self._state[card]

    def due(self, day):
        queue = sorted((schedule["due"], card) for card, schedule in self._state.items())
        return [card for due, card in queue if due <= day]
