"""Leaves every rule to SQLite: constraints and a trigger, with no await and no lock."""

import sqlite3

SCHEMA = """
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS slots (
    slot TEXT PRIMARY KEY, day TEXT CHECK (day >= '2026-03-02'), capacity INT CHECK (capacity > 0)
);
CREATE TABLE IF NOT EXISTS bookings (
    slot TEXT REFERENCES slots, customer TEXT, PRIMARY KEY (slot, customer)
);
CREATE TRIGGER IF NOT EXISTS full BEFORE INSERT ON bookings
WHEN (SELECT count(*) FROM bookings WHERE slot = new.slot)
    >= (SELECT capacity FROM slots WHERE slot = new.slot)
BEGIN SELECT raise(ABORT, 'the slot is full'); END;
"""


class App:
    def __init__(self, storage):
        self._db = sqlite3.connect(storage / "desk.db", isolation_level=None)
        self._db.executescript(SCHEMA)

    def _change(self, statement, *values):
        try:
            return self._db.execute(statement, values).rowcount
        except sqlite3.IntegrityError as error:
            raise ValueError(str(error)) from error

    def open_slot(self, slot, day, capacity):
        self._change("INSERT INTO slots VALUES (?, ?, ?)", slot, day, capacity)

    def book(self, slot, customer):
        self._change("INSERT INTO bookings VALUES (?, ?)", slot, customer)

    def cancel(self, slot, customer):
        if not self._change("DELETE FROM bookings WHERE slot = ? AND customer = ?", slot, customer):
            raise ValueError("no such booking")

    def bookings(self, slot):
        rows = self._db.execute("SELECT customer FROM bookings WHERE slot = ?", [slot])
        return [customer for (customer,) in rows]
