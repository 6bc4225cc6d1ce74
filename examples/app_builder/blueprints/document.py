"""The standard document. To make one, subclass it in app.py:

from blueprints.document import Document

class App(Document):
    TITLE = "Minutes"
    SECTIONS = (("Present", "Ana and Ben"),)
"""

import json


class Document:
    TITLE = "Untitled"
    SECTIONS = ()

    def __init__(self, storage):
        self._file = storage / "document.json"
        self._history = [dict(self.SECTIONS)]
        if self._file.exists():
            self._history = json.loads(self._file.read_text())

    def describe(self):
        """Tell a viewer how to present this app."""
        return {"format": "document", "blueprint": "document/1"}

    def read(self, revision=None):
        """Return a revision, by default the latest. The first is 1."""
        revision = len(self._history) if revision is None else revision
        if not 1 <= revision <= len(self._history):
            raise ValueError(f"there is no revision {revision}")
        bodies = self._history[revision - 1]
        sections = [{"heading": heading, "body": body} for heading, body in bodies.items()]
        return {"title": self.TITLE, "revision": revision, "sections": sections}

    def write(self, heading, body, revision):
        """Replace or append a section, given the latest revision. Return the new revision."""
        if revision != len(self._history):
            raise ValueError("the document has changed; read it again")
        self._history.append(self._history[-1] | {heading: body})
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._history))
        draft.replace(self._file)
        return len(self._history)

    def markdown(self):
        """Export the latest revision."""
        sections = [f"## {heading}\n\n{body}\n" for heading, body in self._history[-1].items()]
        return "\n".join([f"# {self.TITLE}\n", *sections])
