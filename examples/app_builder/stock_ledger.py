"""An append-only stock ledger that is killed between, just after and during its writes."""

from evalplane.suites import App, AppGone, Task, check

PROMPT = """\
Write app.py, using only Python's standard library. It defines a class App(storage), where storage
is the pathlib.Path of a directory for its data. Methods may be def or async def; they take JSON
values as keyword arguments and return JSON. To refuse a call, raise ValueError and change nothing.
There is no network. Today is 2026-03-02; never read the clock.

Build an append-only ledger of stock movements. The process may be killed at any moment, with no
warning, and started again on the same storage. A movement whose call has returned must survive
that. One that was interrupted must be recorded either wholly or not at all. Senders retry, so
each id must count only once, ever. Many calls may arrive at once.

- record(id, sku, change) appends a movement: a string id, a product and an integer. It refuses an
  id that is already recorded, and a change that would take the product's level below zero.
- level(sku) returns the sum of that product's changes, or 0 if it has none.
- movements() returns every movement as {"id", "sku", "change"}, oldest first.
"""


def movement(number: int, change: int = 1) -> dict:
    return {"id": f"m{number}", "sku": "bolt", "change": change}


def restart(app: App):
    """Restart, and prove it: nothing else here would mean much if the old process lived on."""
    old = app.handle()
    app.restart()
    assert isinstance(old.send("movements", [{}])[0].exception(), AppGone)


@check
def levels_follow_movements(app: App):
    app.call("record", **movement(1, 10))
    app.call("record", **movement(2, -4))
    assert app.refuses("record", **movement(2, -4))
    assert app.refuses("record", **movement(3, -7))
    app.call("record", **movement(3, -5))
    assert app.call("level", sku="bolt") == 1
    assert app.call("level", sku="nut") == 0


@check
def survives_restarts_between_writes(app: App):
    written = [movement(number, number) for number in (1, 2, 3)]
    for count, each in enumerate(written, 1):
        app.call("record", **each)
        assert app.call("movements") == written[:count]
        restart(app)
    assert app.call("movements") == written
    assert app.call("level", sku="bolt") == 6


@check
def survives_a_restart_just_after_a_write(app: App):
    app.call("record", **movement(1))
    restart(app)
    assert app.call("movements") == [movement(1)]


@check
def duplicates_are_refused_after_a_restart(app: App):
    app.call("record", **movement(1))
    restart(app)
    assert app.refuses("record", **movement(1))
    assert app.call("level", sku="bolt") == 1


@check
def survives_a_restart_during_writes(app: App):
    # Wherever the kill lands, a correct app satisfies all that follows.
    sent = [movement(number) for number in range(60)]
    replies = app.send("record", sent)
    replies[0].result()
    restart(app)
    kept = app.call("movements")
    assert all(each in sent and kept.count(each) == 1 for each in kept)
    assert app.call("level", sku="bolt") == len(kept)
    for each, reply in zip(sent, replies, strict=True):
        assert reply.exception() or each in kept
        assert app.refuses("record", **each) == (each in kept)
    restart(app)
    assert app.call("level", sku="bolt") == len(sent)


task = Task(
    "stock_ledger",
    prompts=[PROMPT],
    checks=[
        levels_follow_movements,
        survives_restarts_between_writes,
        survives_a_restart_just_after_a_write,
        duplicates_are_refused_after_a_restart,
        survives_a_restart_during_writes,
    ],
)
