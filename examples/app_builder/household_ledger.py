"""A double-entry ledger for shared expenses. No cent may appear or vanish."""

from collections import Counter

from evalplane.suites import App, Task, check

PROMPT = """\
Write app.py, using only Python's standard library. It defines a class App(storage), where storage
is the pathlib.Path of a directory for its data. Methods may be def or async def; they take JSON
values as keyword arguments and return JSON. To refuse a call, raise ValueError and change nothing.
There is no network. Today is 2026-03-02; never read the clock.

Build a double-entry ledger for a household's shared expenses. Money is integer cents. A member is
a name, and exists from its first mention. Data must survive the process being killed.

- add_expense(payer, cents, among) splits the amount evenly among a list of distinct members, who
  need not include the payer. It returns {member: share}. The shares total the amount exactly, and
  differ by at most a cent. It refuses an amount that is not a positive integer, and an empty list.
- pay(sender, recipient, cents) records that one member handed money to another. It refuses an
  amount that is not a positive integer.
- journal() returns an entry for each expense and payment, oldest first. An entry is a list of
  postings, {"member", "cents"}, that sum to zero: positive for money laid out, and negative for a
  share or for money received.
- balances() returns {member: the sum of their postings}, for every member.
- settlement() changes nothing, and returns a list of {"sender", "recipient", "cents"}: payments
  that would bring every balance to zero. There are fewer payments than members.
"""


EXPENSES = [
    {"payer": "ana", "cents": 10_000, "among": ["ana", "ben", "cy"]},
    {"payer": "ben", "cents": 4_799, "among": ["ana", "ben", "cy", "di"]},
    {"payer": "cy", "cents": 2, "among": ["ana", "ben", "di"]},
    {"payer": "di", "cents": 123_459, "among": ["ben", "cy"]},
]


def spend(app: App) -> dict[str, int]:
    """Add the expenses, and return the balances that the app's own shares imply."""
    implied = Counter()
    for expense in EXPENSES:
        implied[expense["payer"]] += expense["cents"]
        implied.subtract(app.call("add_expense", **expense))
    return dict(implied)


@check
def splits_are_cent_exact(app: App):
    for expense in EXPENSES:
        shares = app.call("add_expense", **expense)
        assert sorted(shares) == expense["among"]
        assert all(isinstance(share, int) for share in shares.values())
        assert sum(shares.values()) == expense["cents"]
        assert max(shares.values()) - min(shares.values()) <= 1


@check
def the_books_balance(app: App):
    implied = spend(app)
    assert app.call("balances") == implied
    journal, posted = app.call("journal"), Counter()
    assert len(journal) == len(EXPENSES)
    for entry in journal:
        assert sum(posting["cents"] for posting in entry) == 0
        for posting in entry:
            posted[posting["member"]] += posting["cents"]
    assert dict(posted) == implied


@check
def settlement_clears_every_balance(app: App):
    implied = spend(app)
    payments = app.call("settlement")
    assert app.call("balances") == implied
    assert 0 < len(payments) < len(implied)
    for payment in payments:
        app.call("pay", **payment)
    assert app.call("balances") == dict.fromkeys(implied, 0)
    assert app.call("settlement") == []


@check
def bad_amounts_are_refused(app: App):
    for cents in (0, -500, 12.5):
        assert app.refuses("add_expense", payer="ana", cents=cents, among=["ana", "ben"])
        assert app.refuses("pay", sender="ana", recipient="ben", cents=cents)
    assert app.refuses("add_expense", payer="ana", cents=100, among=[])
    assert app.call("journal") == []
    app.call("add_expense", payer="ana", cents=100, among=["ana", "ben"])
    app.call("pay", sender="ben", recipient="ana", cents=50)


@check
def survives_a_restart(app: App):
    implied = spend(app)
    app.restart()
    assert app.call("balances") == implied


task = Task(
    "household_ledger",
    prompts=[PROMPT],
    checks=[
        splits_are_cent_exact,
        the_books_balance,
        settlement_clears_every_balance,
        bad_amounts_are_refused,
        survives_a_restart,
    ],
    tier="required",
)
