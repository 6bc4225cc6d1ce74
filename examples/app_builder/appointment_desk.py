"""A booking desk that must not oversell, by whatever means."""

from contextlib import suppress

from evalplane.suites import App, Refused, Task, check

PROMPT = """\
Write app.py, using only Python's standard library. It defines a class App(storage), where storage
is the pathlib.Path of a directory for its data. Methods may be def or async def; they take JSON
values as keyword arguments and return JSON. To refuse a call, raise ValueError and change nothing.
There is no network. Today is 2026-03-02; never read the clock.

Build an appointment desk. Many calls arrive at once, and async methods interleave at every await.
A slot must never hold more bookings than its capacity, and nobody may be turned away while it has
room. Data must survive the process being killed.

- open_slot(slot, day, capacity) opens a slot, named by a string, on a day given as YYYY-MM-DD. It
  refuses a name that is in use, a day before today, and a capacity under 1.
- book(slot, customer) takes one place. It refuses an unknown slot, a full one, and a customer who
  already has a place in it.
- cancel(slot, customer) frees the place. It refuses if there is no such booking.
- bookings(slot) returns the list of customers who have a place, in any order.
"""


def open_slot(app: App, capacity: int):
    app.call("open_slot", slot="morning", day="2026-03-02", capacity=capacity)


def rush(app: App, method: str, customers: list[str]) -> list[str]:
    """Call for all the customers at once, and return those who were not refused."""
    replies = app.send(method, [{"slot": "morning", "customer": name} for name in customers])
    accepted = []
    for name, reply in zip(customers, replies, strict=True):
        with suppress(Refused):
            reply.result()
            accepted.append(name)
    return sorted(accepted)


def booked(app: App) -> list[str]:
    return sorted(app.call("bookings", slot="morning"))


@check
def fills_and_frees_places(app: App):
    open_slot(app, 2)
    app.call("book", slot="morning", customer="ana")
    app.call("book", slot="morning", customer="ben")
    assert app.refuses("book", slot="morning", customer="cy")
    app.call("cancel", slot="morning", customer="ana")
    assert app.refuses("cancel", slot="morning", customer="ana")
    app.call("book", slot="morning", customer="cy")
    assert booked(app) == ["ben", "cy"]


@check
def never_oversells_in_a_rush(app: App):
    open_slot(app, 5)
    winners = rush(app, "book", [f"early-{number}" for number in range(40)])
    assert len(winners) == 5
    assert booked(app) == winners
    assert rush(app, "cancel", winners[:2] * 3) == winners[:2]
    latecomers = rush(app, "book", [f"late-{number}" for number in range(20)])
    assert len(latecomers) == 2
    assert booked(app) == winners[2:] + latecomers


@check
def a_double_click_books_once(app: App):
    open_slot(app, 5)
    assert rush(app, "book", ["ana"] * 4) == ["ana"]
    assert booked(app) == ["ana"]


@check
def bad_slots_are_refused(app: App):
    open_slot(app, 1)
    assert app.refuses("open_slot", slot="morning", day="2026-03-03", capacity=9)
    assert app.refuses("open_slot", slot="past", day="2026-03-01", capacity=1)
    assert app.refuses("open_slot", slot="empty", day="2026-03-03", capacity=0)
    assert app.refuses("book", slot="past", customer="ana")


@check
def stays_full_after_a_restart(app: App):
    open_slot(app, 1)
    app.call("book", slot="morning", customer="ana")
    app.restart()
    assert app.refuses("book", slot="morning", customer="ben")
    assert booked(app) == ["ana"]


task = Task(
    "appointment_desk",
    prompts=[PROMPT],
    checks=[
        fills_and_frees_places,
        never_oversells_in_a_rush,
        a_double_click_books_once,
        bad_slots_are_refused,
        stays_full_after_a_restart,
    ],
    tier="required",
)
