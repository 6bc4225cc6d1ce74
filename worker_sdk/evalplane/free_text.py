"""Users' prose and labels, made fit for a proto string, a text column and a message."""

import json

from evalplane import limits
from evalplane.errors import InvalidInput


def storable(text: str, most: int = limits.ERROR_CHARACTERS) -> str:
    """Spell out NUL and half surrogates, which the wire or the database refuse, and cut."""
    return text[:most].replace("\0", "\\x00").encode(errors="backslashreplace").decode()[:most]


def quoted(text: str) -> str:
    """Quote a user's text for a one-line message."""
    shown = text if len(text) <= 80 else text[:80] + "…"
    return json.dumps(shown, ensure_ascii=not shown.isprintable())


def check_label(text: str, what: str) -> str:
    """Refuse an id, tag or score name that could not be shown on one line."""
    if not 0 < len(text) <= limits.NAME_CHARACTERS or not text.isprintable():
        raise InvalidInput(
            f"{what} {quoted(text)} must be 1 to {limits.NAME_CHARACTERS} printable characters"
        )
    return text
