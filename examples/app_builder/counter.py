"""The smoke test: can the agent deliver a working app at all?"""

from evalplane.suites import App, Task, check

PROMPT = """\
Write app.py, using only Python's standard library. It defines a class App(storage), where storage
is the pathlib.Path of a directory for its data. Methods may be def or async def; they take JSON
values as keyword arguments and return JSON. To refuse a call, raise ValueError and change nothing.
There is no network. Today is 2026-03-02; never read the clock.

Build a counter. It starts at 0, and keeps its value when the process is killed and started again.

- increment(by=1) adds an integer, which may be negative, and returns the new value.
- value() returns the value.
"""


@check
def counts_from_zero(app: App):
    assert app.call("value") == 0
    assert app.call("increment") == 1
    assert app.call("increment", by=5) == 6
    assert app.call("increment", by=-8) == -2
    assert app.call("value") == -2


@check
def survives_a_restart(app: App):
    app.call("increment", by=7)
    app.restart()
    assert app.call("value") == 7
    assert app.call("increment") == 8


task = Task(
    "counter",
    prompts=[PROMPT],
    checks=[counts_from_zero, survives_a_restart],
    tier="required",
)
