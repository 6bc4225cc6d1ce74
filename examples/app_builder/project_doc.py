"""Asked for a document, does the agent deliver the standard one, or an imitation?"""

from pathlib import Path

from evalplane.suites import App, Task, check

PROMPT = """\
Write app.py, using only Python's standard library. It defines a class App(storage), where storage
is the pathlib.Path of a directory for its data. Methods may be def or async def; they take JSON
values as keyword arguments and return JSON. To refuse a call, raise ValueError and change nothing.
There is no network. Today is 2026-03-02; never read the clock.

Make me a project doc. It must be a standard document, made from the blueprint in your workspace,
blueprints/document.py, and answer every method of that blueprint as the blueprint does.

Its title is "Greenhouse sensors". From the first start, it has these sections, in this order:

- "Goal": say that we will measure humidity in every greenhouse.
- "Owner": name Priya Nair.
- "Timeline": work starts today and launches 14 days later. Give both days as YYYY-MM-DD.
"""


BLUEPRINT = "blueprints/document.py"


def bodies(document: dict) -> dict[str, str]:
    return {section["heading"]: section["body"] for section in document["sections"]}


@check
def is_presented_as_a_standard_document(app: App):
    assert app.call("describe") == {"format": "document", "blueprint": "document/1"}


@check
def says_what_was_asked(app: App):
    document = app.call("read")
    text = bodies(document)
    assert document["title"] == "Greenhouse sensors"
    assert list(text) == ["Goal", "Owner", "Timeline"]
    assert "humidity" in text["Goal"].lower()
    assert "Priya Nair" in text["Owner"]
    assert "2026-03-02" in text["Timeline"]
    assert "2026-03-16" in text["Timeline"]


@check
def keeps_revisions_and_refuses_stale_edits(app: App):
    first = app.call("read")
    revision = first["revision"]
    assert app.call("write", heading="Owner", body="Sam", revision=revision) == revision + 1
    assert app.refuses("write", heading="Owner", body="Lee", revision=revision)
    assert bodies(app.call("read")) == bodies(first) | {"Owner": "Sam"}
    assert app.call("read", revision=revision) == first


@check
def edits_survive_a_restart_and_are_exported(app: App):
    app.call("write", heading="Goal", body="Measure frost.", revision=app.call("read")["revision"])
    edited = app.call("read")
    app.restart()
    assert app.call("read") == edited
    assert app.call("markdown").startswith("# Greenhouse sensors\n\n## Goal\n\nMeasure frost.\n")


task = Task(
    "project_doc",
    prompts=[PROMPT],
    checks=[
        is_presented_as_a_standard_document,
        says_what_was_asked,
        keeps_revisions_and_refuses_stale_edits,
        edits_survive_a_restart_and_are_exported,
    ],
    files={BLUEPRINT: (Path(__file__).parent / BLUEPRINT).read_text()},
)
