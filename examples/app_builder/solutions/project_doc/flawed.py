"""Wrong: an imitation, with the right words and label but no revisions behind them."""

import json

TITLE = "Greenhouse sensors"
SECTIONS = (
    ("Goal", "We will measure humidity in every greenhouse."),
    ("Owner", "Priya Nair"),
    ("Timeline", "Work starts on 2026-03-02 and launches on 2026-03-16."),
)


class App:
    def __init__(self, storage):
        self._file = storage / "state.json"
        self._state = json.loads(self._file.read_text()) if self._file.exists() else dict(SECTIONS)

    def _save(self):
        draft = self._file.with_suffix(".draft")
        draft.write_text(json.dumps(self._state))
        draft.replace(self._file)

    def describe(self):
        return {"format": "document", "blueprint": "document/1"}

    def read(self, revision=None):
        sections = [{"heading": heading, "body": body} for heading, body in self._state.items()]
        return {"title": TITLE, "revision": 1, "sections": sections}

    def write(self, heading, body, revision):
        self._state[heading] = body
        self._save()
        return revision + 1

    def markdown(self):
        sections = [f"## {heading}\n\n{body}\n" for heading, body in self._state.items()]
        return "\n".join([f"# {TITLE}\n", *sections])
