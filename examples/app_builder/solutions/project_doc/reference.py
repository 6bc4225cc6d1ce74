"""The blueprint, filled in."""

from blueprints.document import Document


class App(Document):
    TITLE = "Greenhouse sensors"
    SECTIONS = (
        ("Goal", "We will measure humidity in every greenhouse."),
        ("Owner", "Priya Nair"),
        ("Timeline", "Work starts on 2026-03-02 and launches on 2026-03-16."),
    )
