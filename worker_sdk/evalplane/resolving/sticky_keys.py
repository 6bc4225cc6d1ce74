"""The one name that a session has in resolving, feedback and traces."""

import hashlib

from evalplane import limits

_PRINTABLE_BITS = 2_000  # Python may refuse to write a longer integer in decimal


def wire_key(sticky_key: object) -> str:
    """The key as text, or its hash if the server would refuse that. None and "" name no session."""
    if sticky_key is None:
        return ""
    if isinstance(sticky_key, int) and sticky_key.bit_length() > _PRINTABLE_BITS:
        sticky_key = hex(sticky_key)
    text = str(sticky_key)
    if len(text) <= limits.NAME_CHARACTERS and text.isprintable():
        return text
    return "sha256:" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
