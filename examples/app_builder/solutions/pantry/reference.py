"""Converts to grams or millilitres on the way in, and totals each apart."""

import json
from collections import Counter

TODAY = "2026-03-02"
UNITS = {
    "g": {"g": 1, "kg": 1000, "oz": 28.3495, "lb": 453.592},
    "ml": {"ml": 1, "l": 1000, "tsp": 5, "tbsp": 15, "cup": 240},
}


def measure(ingredient, quantity, unit):
    for base, sizes in UNITS.items():
        if unit in sizes and quantity > 0:
            return [ingredient, base, quantity * sizes[unit]]
    raise ValueError(f"cannot measure {quantity} {unit}")


class App:
    def __init__(self, storage):
        self._file = storage / "state.json"
        self._state = (
            json.loads(self._file.read_text())
            if self._file.exists()
            else {"lots": [], "recipes": {}}
        )

    def _save(self):
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._state))
        draft.replace(self._file)

    def stock(self, ingredient, quantity, unit, expires=None):
        self._state["lots"].append([*measure(ingredient, quantity, unit), expires])
        self._save()

    def add_recipe(self, name, servings, ingredients):
        self._state["recipes"][name] = [servings, [measure(**line) for line in ingredients]]
        self._save()

    def shopping_list(self, meals):
        needed = Counter()
        for meal in meals:
            if meal["recipe"] not in self._state["recipes"]:
                raise ValueError("no such recipe")
            servings, lines = self._state["recipes"][meal["recipe"]]
            for ingredient, unit, quantity in lines:
                needed[ingredient, unit] += quantity * meal["servings"] / servings
        for ingredient, unit, quantity, expires in self._state["lots"]:
            if expires is None or expires >= TODAY:
                needed[ingredient, unit] -= quantity
        return [
            {"ingredient": ingredient, "quantity": round(quantity, 2), "unit": unit}
            for (ingredient, unit), quantity in needed.items()
            if quantity >= 0.005
        ]
