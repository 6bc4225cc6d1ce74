"""Wrong: reads, awaits, then inserts, so everyone in a rush sees a free place."""

import asyncio
import json


class App:
    def __init__(self, storage):
        self._file = storage / "state.json"
        self._state = json.loads(self._file.read_text()) if self._file.exists() else {}

    def _save(self):
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._state))
        draft.replace(self._file)

    async def _log(self, line):
        with self._file.with_name("requests.log").open("a") as log:
            await asyncio.to_thread(print, line, file=log)

    def open_slot(self, slot, day, capacity):
        if slot in self._state or day < "2026-03-02" or capacity < 1:
            raise ValueError("cannot open this slot")
        self._state[slot] = {"capacity": capacity, "customers": []}
        self._save()

    async def book(self, slot, customer):
        customers = self.bookings(slot)
        if customer in customers or len(customers) >= self._state[slot]["capacity"]:
            raise ValueError("no place for this customer")
        await self._log(f"{customer} books {slot}")
        customers.append(customer)
        self._save()

    def cancel(self, slot, customer):
        if customer not in self.bookings(slot):
            raise ValueError("no such booking")
        self.bookings(slot).remove(customer)
        self._save()

    def bookings(self, slot):
        if slot not in self._state:
            raise ValueError("no such slot")
        return self._state[slot]["customers"]
