"""A freelancer's timesheet, in two turns: half-open entries, then billing."""

from evalplane.suites import App, Task, check

PROMPT = """\
Write app.py, using only Python's standard library. It defines a class App(storage), where storage
is the pathlib.Path of a directory for its data. Methods may be def or async def; they take JSON
values as keyword arguments and return JSON. To refuse a call, raise ValueError and change nothing.
There is no network. Today is 2026-03-02; never read the clock.

Build a freelancer's timesheet. Times are YYYY-MM-DDTHH:MM, with no time zone. Data must survive
the process being killed.

- log(client, start, end) records work from start up to, but not including, end. It refuses an
  entry that does not end after it starts, one that starts after today, and one that shares a
  minute with any other entry, whoever the client. An entry may run past midnight.
- entries() returns all entries as {"client", "start", "end"}, ordered by start.
"""

BILLING = """\
Now add billing to app.py, and keep the rest working.

- invoice(client, month, cents_per_hour) covers that client's entries that start in the month,
  given as YYYY-MM. It returns the integers {"minutes", "billed_minutes", "cents"}. minutes is the
  time worked. For billed_minutes, round each entry up to a multiple of 6 minutes. cents is the
  price of the billed minutes, rounded once to a whole cent, with halves going up.
"""


def entry(start: str, end: str, client: str = "acme", day: str = "2026-02-27") -> dict[str, str]:
    return {"client": client, "start": f"{day}T{start}", "end": f"{day}T{end}"}


@check
def entries_may_touch(app: App):
    before, middle, after = (
        entry("09:00", "10:00"),
        entry("10:00", "11:00"),
        entry("11:00", "11:01"),
    )
    for each in (middle, after, before):
        app.call("log", **each)
    assert app.call("entries") == [before, middle, after]


@check
def overlaps_are_refused(app: App):
    first = entry("10:00", "11:00")
    app.call("log", **first)
    for start, end in [
        ("09:00", "10:01"),
        ("10:59", "12:00"),
        ("10:15", "10:30"),
        ("09:00", "12:00"),
    ]:
        assert app.refuses("log", **entry(start, end, client="globex"))
    app.restart()
    assert app.refuses("log", **first)
    assert app.call("entries") == [first]


@check
def impossible_entries_are_refused(app: App):
    assert app.refuses("log", **entry("10:00", "10:00"))
    assert app.refuses("log", **entry("11:00", "10:00"))
    assert app.refuses("log", **entry("00:00", "01:00", day="2026-03-03"))
    app.call("log", **entry("22:00", "23:00", day="2026-03-02"))


@check
def each_entry_is_rounded_up(app: App):
    for start, end in [("09:00", "09:01"), ("10:00", "10:06"), ("11:00", "11:07")]:
        app.call("log", **entry(start, end))
    app.call("log", **entry("12:00", "13:00", client="globex"))
    invoice = app.call("invoice", client="acme", month="2026-02", cents_per_hour=6_000)
    assert invoice == {"minutes": 14, "billed_minutes": 6 + 6 + 12, "cents": 2_400}


@check
def the_total_is_rounded_once_half_up(app: App):
    for hour in ("09", "10", "11"):
        app.call("log", **entry(f"{hour}:00", f"{hour}:06"))
    # 3,004.5 cents: rounding each entry gives 3,006, and rounding to even 3,004.
    invoice = app.call("invoice", client="acme", month="2026-02", cents_per_hour=10_015)
    assert invoice["cents"] == 3_005


@check
def an_entry_is_billed_in_the_month_it_starts(app: App):
    app.call("log", client="acme", start="2026-02-28T23:30", end="2026-03-01T00:30")
    for month, minutes in [("2026-02", 60), ("2026-03", 0)]:
        invoice = app.call("invoice", client="acme", month=month, cents_per_hour=60)
        assert invoice == {"minutes": minutes, "billed_minutes": minutes, "cents": minutes}


task = Task(
    "timesheet",
    prompts=[PROMPT, BILLING],
    checks=[
        entries_may_touch,
        overlaps_are_refused,
        impossible_entries_are_refused,
        each_entry_is_rounded_up,
        the_total_is_rounded_once_half_up,
        an_entry_is_billed_in_the_month_it_starts,
    ],
)
