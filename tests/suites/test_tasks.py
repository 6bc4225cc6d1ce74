import subprocess
import sys

import pytest

from evalplane.errors import InvalidInput
from evalplane.suites.tasks import Task, discover

PREAMBLE = """\
from evalplane.suites import Task, check
@check
def works(app): assert app
"""


def write_task(folder, file, definition):
    (folder / file).write_text(PREAMBLE + definition)


def test_tasks_are_found_with_no_registry_and_start_as_frontier(tmp_path):
    write_task(tmp_path, "b.py", "task = Task('second', ['hi'], [works], 'required')")
    write_task(tmp_path, "a.py", "anything = Task('first', ['hi'], [works])")
    write_task(tmp_path, "_draft.py", "1 / 0")

    found = [(task.name, task.tier, task.folder) for task in discover(tmp_path)]

    assert found == [("first", "frontier", tmp_path), ("second", "required", tmp_path)]


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ("1 / 0", ":4: ZeroDivisionError"),
        ("task = (", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("", "defines 0 tasks"),
        ("a, b = Task('a', ['hi'], [works]), Task('b', ['hi'], [works])", "defines 2 tasks"),
        ("task = Task('../a', ['hi'], [works])", "may hold only letters"),
        ("task = Task('a', 'hi', [works])", "needs a list of prompts"),
        ("task = Task('a', [], [works])", "needs a list of prompts"),
        ("task = Task('a', ['hi'], [works], 'optional')", 'the tier "optional"'),
        ("task = Task('a', ['hi'], [print])", "without the @check decorator"),
        ("task = Task('a', ['hi'], [works, works])", 'two checks named "works"'),
        ("task = Task('a', ['hi'], [])", 'check "works" is missing'),
        ("del works; task = Task('a', ['hi'], [])", "has no checks"),
        ("task = Task('a', ['hi'], [works], files={'../x': ''})", 'cannot ship "../x"'),
        ("@check\nasync def never_awaited(app): pass", "must be a plain def"),
        ("@check\ndef never_iterated(app): yield", "must be a plain def"),
        ("task = Task('good', ['hi'], [works])", 'another file has a task named "good"'),
    ],
)
def test_broken_task_is_refused_with_its_file_and_cause(tmp_path, definition, cause):
    write_task(tmp_path, "a_good.py", "task = Task('good', ['hi'], [works])")
    write_task(tmp_path, "broken.py", definition)

    with pytest.raises(InvalidInput) as refusal:
        discover(tmp_path)

    assert str(refusal.value).startswith(str(tmp_path / "broken.py"))
    assert cause in str(refusal.value)


def test_folder_without_tasks_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="not a folder with task files"):
        discover(tmp_path / "missing")


def test_checks_keep_their_asserts_in_an_optimised_python(tmp_path):
    write_task(tmp_path, "a.py", "task = Task('a', ['hi'], [works])")
    code = "from evalplane.suites.tasks import *; discover('.')[0].checks[0].function(None)"
    command = [sys.executable, "-B", "-O", "-c", code]

    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert "AssertionError" in done.stderr


def test_task_made_in_code_has_no_known_solutions():
    assert Task("a", ["hi"], []).solutions("reference") == []
