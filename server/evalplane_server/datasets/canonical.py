"""`json_text.canonical` of unchecked JSON text, ten times as fast for the usual kind."""

import msgspec

from evalplane import json_text, limits

# The two libraries spell floats differently.
_decode = msgspec.json.Decoder(float_hook=lambda digits: _respelled(float(digits))).decode
_encode = msgspec.json.Encoder(order="sorted").encode


def canonical(text: str, what: str) -> bytes:
    """For text within the size limit. Raise InvalidInput as `json_text.load` does."""
    # They also differ on what to escape, and only one of them has our messages and limits.
    is_plain = text.isascii() and "\\u" not in text and "\x7f" not in text
    if is_plain and text.count("[") + text.count("{") <= limits.NESTING:
        try:
            return _encode(_decode(text))
        except msgspec.MsgspecError:
            pass
    return json_text.canonical(json_text.load(text, what)).encode()


def _respelled(number: float) -> msgspec.Raw:
    return msgspec.Raw(repr(number).replace("inf", "Infinity"))
