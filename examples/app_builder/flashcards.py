"""Flashcards on the SM-2 schedule."""

from datetime import date, timedelta

from evalplane.suites import App, Task, check

PROMPT = """\
Write app.py, using only Python's standard library. It defines a class App(storage), where storage
is the pathlib.Path of a directory for its data. Methods may be def or async def; they take JSON
values as keyword arguments and return JSON. To refuse a call, raise ValueError and change nothing.
There is no network. Today is 2026-03-02; never read the clock.

Build flashcards on the SM-2 schedule. Days are YYYY-MM-DD. Data must survive the process being
killed. A card's schedule is {"repetitions", "interval", "ease", "due"}.

- add_card(card) adds a card, named by a string, and returns its schedule: 0 repetitions, interval
  0, ease 2.5, due today. It refuses a name that is in use.
- review(card, quality, day) records a review, whether or not the card is due, and returns the new
  schedule. It refuses an unknown card, and a quality that is not an integer from 0 to 5.
  1. With a quality of 3 or more, repetitions rises by 1. The interval is 1 at the first
     repetition, 6 at the second, and after that the old interval times the old ease, rounded up.
     With a lower quality, repetitions becomes 0 and the interval 1.
  2. Then, for every quality q, ease changes by 0.1 - (5 - q) * (0.08 + (5 - q) * 0.02), but never
     falls below 1.3. Keep it rounded to two decimals.
  3. The card is due that interval of days after the review.
- due(day) returns the names of the cards due on or before that day, by due day and then by name.
"""


TODAY = "2026-03-02"


def study(app: App, card: str, qualities: list[int]) -> list[dict]:
    """Add a card, review it each time that it falls due, and return the schedules."""
    day, schedules = app.call("add_card", card=card)["due"], []
    for quality in qualities:
        schedule = app.call("review", card=card, quality=quality, day=day)
        assert schedule["due"] == str(date.fromisoformat(day) + timedelta(schedule["interval"]))
        day = schedule["due"]
        schedules.append(schedule)
    return schedules


@check
def intervals_grow_by_the_old_ease(app: App):
    schedules = study(app, "hola", [5, 5, 5, 3, 4])
    assert [each["repetitions"] for each in schedules] == [1, 2, 3, 4, 5]
    assert [round(each["ease"], 2) for each in schedules] == [2.6, 2.7, 2.8, 2.66, 2.66]
    assert [each["interval"] for each in schedules] == [1, 6, 17, 48, 128]


@check
def a_lapse_starts_the_card_over(app: App):
    schedules = study(app, "hola", [4, 4, 4, 2, 4, 4])
    assert [each["repetitions"] for each in schedules] == [1, 2, 3, 0, 1, 2]
    assert [each["interval"] for each in schedules] == [1, 6, 15, 1, 1, 6]
    assert round(schedules[-1]["ease"], 2) == 2.18


@check
def ease_has_a_floor(app: App):
    schedules = study(app, "hola", [0, 0, 0, 5])
    assert [round(each["ease"], 2) for each in schedules] == [1.7, 1.3, 1.3, 1.4]


@check
def due_cards_come_in_order(app: App):
    study(app, "adios", [4])
    for card in ("si", "no"):
        schedule = app.call("add_card", card=card)
        assert schedule == {"repetitions": 0, "interval": 0, "ease": 2.5, "due": TODAY}
    assert app.call("due", day="2026-03-01") == []
    assert app.call("due", day=TODAY) == ["no", "si"]
    assert app.call("due", day="2026-03-03") == ["no", "si", "adios"]


@check
def bad_reviews_are_refused(app: App):
    app.call("add_card", card="hola")
    assert app.refuses("add_card", card="hola")
    assert app.refuses("review", card="unknown", quality=4, day=TODAY)
    for quality in (-1, 6, 3.5):
        assert app.refuses("review", card="hola", quality=quality, day=TODAY)
    assert app.call("due", day=TODAY) == ["hola"]
    app.call("review", card="hola", quality=4, day=TODAY)


@check
def survives_a_restart(app: App):
    study(app, "hola", [4, 4])
    app.restart()
    assert app.call("review", card="hola", quality=4, day="2026-03-09")["interval"] == 15


task = Task(
    "flashcards",
    prompts=[PROMPT],
    checks=[
        intervals_grow_by_the_old_ease,
        a_lapse_starts_the_card_over,
        ease_has_a_floor,
        due_cards_come_in_order,
        bad_reviews_are_refused,
        survives_a_restart,
    ],
    tier="required",
)
