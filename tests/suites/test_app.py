from pathlib import Path

import pytest

from evalplane.suites.app import App, AppError, AppGone, Refused

NOTES = """
import asyncio, atexit, json, os, signal, sqlite3, sys

class App:
    def __init__(self, storage):
        self.storage, self.events = storage, []
        self.db = sqlite3.connect(storage / "notes.db")
        self.db.execute("CREATE TABLE IF NOT EXISTS notes (text)")
        atexit.register((storage / "warned").touch)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())

    async def write(self, text, finish=True):
        self.db.execute("INSERT INTO notes VALUES (?)", [text])
        self.events.append(text)
        if not finish:
            await asyncio.Event().wait()
        self.db.commit()

    def state(self):
        stored = [text for (text,) in self.db.execute("SELECT text FROM notes")]
        warned = (self.storage / "warned").exists()
        return {"stored": stored, "memory": self.events, "warned": warned}

    async def step(self, name):
        self.events.append(name + " began")
        await asyncio.sleep(0)
        self.events.append(name + " ended")

    def evaluate(self, code):
        return eval(code)

    def _private(self):
        return 1
"""


@pytest.fixture
def app(sandbox):
    with App(sandbox) as app:
        app.seed(NOTES)
        yield app


def test_storage_survives_five_restarts_but_memory_and_handles_do_not(app):
    notes = list("abcde")
    for count, note in enumerate(notes, 1):
        old = app.handle()
        old.call("write", text=note)
        assert old.call("state")["memory"] == [note]

        app.restart()

        assert app.call("state") == {"stored": notes[:count], "memory": [], "warned": False}
        with pytest.raises(AppGone, match="restarted"):
            old.call("state")


def test_restart_during_a_write_loses_only_that_write(app):
    app.call("write", text="finished")
    (unfinished,) = app.send("write", [{"text": "unfinished", "finish": False}])
    assert app.call("state")["stored"] == ["finished", "unfinished"]

    app.restart()

    assert isinstance(unfinished.exception(0), AppGone)
    app.call("write", text="later")
    assert app.call("state")["stored"] == ["finished", "later"]


def test_calls_interleave_at_an_await(app):
    for reply in app.send("step", [{"name": "a"}, {"name": "b"}]):
        reply.result()

    assert app.call("state")["memory"] == ["a began", "b began", "a ended", "b ended"]


def test_json_crosses_unchanged_whatever_the_app_prints_or_reads(app):
    value = {"big": 2**70, "text": "é\n\0\ud800", "list": [1.0, None, True]}
    forged = '[0, "returned", "forged"]\n'
    code = f"(os.write(1, {forged.encode()}), sys.stdin.read(), {value!r})[-1]"

    assert repr(app.call("evaluate", code=code)) == repr(value)


@pytest.mark.parametrize(
    ("method", "arguments", "kind", "message"),
    [
        ("evaluate", {"code": "int('x')"}, Refused, "ValueError"),
        ("evaluate", {"code": "1 / 0"}, AppError, r"ZeroDivisionError.*app.py line \d+"),
        ("evaluate", {"code": "json.loads('{')"}, AppError, "JSONDecodeError"),
        ("evaluate", {"code": "{1}"}, AppError, "not JSON serializable"),
        ("evaluate", {"code": "float('nan')"}, AppError, "not JSON compliant"),
        ("missing", {}, AppError, "no attribute 'missing'"),
        ("_private", {}, AppError, "not a public method"),
    ],
)
def test_only_a_value_error_is_a_refusal_and_the_app_lives_on(
    app, method, arguments, kind, message
):
    with pytest.raises(AppError, match=message) as error:
        app.call(method, **arguments)

    assert error.type is kind
    assert app.call("evaluate", code="1") == 1


def test_crash_is_no_refusal_and_lasts_until_a_restart(app):
    with pytest.raises(AppGone):
        app.refuses("evaluate", code="os._exit(3)")
    with pytest.raises(AppGone):
        app.call("state")
    app.restart()
    assert app.call("evaluate", code="1") == 1


def test_seed_keeps_storage_and_follows_no_link_that_the_app_left(app, tmp_path):
    outside = tmp_path / "outside"
    outside.write_text("untouched")
    app.call("write", text="kept")
    app.call("evaluate", code=f"os.remove('app.py'), os.symlink({str(outside)!r}, 'app.py')")

    app.seed(NOTES + "    def version(self): return 2")

    assert (app.call("version"), app.call("state")["stored"]) == (2, ["kept"])
    assert outside.read_text() == "untouched"


def test_close_removes_whatever_the_app_made(app):
    folder = Path(app.call("evaluate", code="os.getcwd()"))
    app.call("evaluate", code="[(os.mkdir('d'), os.chdir('d')) for _ in range(1500)]")
    app.call("evaluate", code="os.chmod('..', 0)")
    assert folder.exists()

    app.close()

    assert not folder.exists()
    with pytest.raises(AppGone, match="closed"):
        app.call("state")
