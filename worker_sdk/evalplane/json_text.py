"""Users' JSON, carried as text so that no value, type or key order changes on the way."""

import json
from typing import Any, NoReturn

from evalplane import limits
from evalplane.errors import InvalidInput


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


# ASCII escapes carry NUL and half surrogates through protobuf and PostgreSQL.
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_decoder = json.JSONDecoder(parse_constant=_refuse_constant)
_decode, _decode_start = _decoder.decode, _decoder.raw_decode

# No shorter text can break a limit: each level takes two brackets.
_SHORT = 2 * limits.NESTING

# Equal for equal values, key order aside. Unlike `==`, it tells 1 from 1.0 and from true.
canonical = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode


def dump(value: object, what: str) -> str:
    """Return `value` as JSON text within the limits, or raise InvalidInput that names `what`."""
    try:
        text = _encode(value)
    except RecursionError:
        raise _too_deep(what) from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{what} is not JSON: {error}") from None
    if len(text) <= _SHORT:
        return text
    if len(text) > limits.PAYLOAD_BYTES:
        # Escapes triple the size of some scripts, which must not count against the limit.
        unescaped = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        text = unescaped.encode(errors="backslashreplace").decode()
    check_size(size(text), what)
    _check_nesting(text, value, what)
    return text


def load(text: str, what: str) -> Any:
    """Parse JSON text within the limits, or raise InvalidInput that names `what`."""
    if is_long := len(text) > _SHORT:
        check_size(size(text), what)
    try:
        value = _decode(text)
    except RecursionError:
        raise _too_deep(what) from None
    except ValueError as error:
        raise InvalidInput(f"{what} is not JSON: {error}") from None
    if is_long:
        _check_nesting(text, value, what)
    return value


def load_checked(text: str) -> Any:
    """Parse text that has been through `dump` or `load`, in half the time."""
    return _decode_start(text.lstrip())[0]


def size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def check_size(byte_count: int, what: str) -> None:
    if byte_count > limits.PAYLOAD_BYTES:
        most = limits.PAYLOAD_BYTES // limits.MIB
        raise InvalidInput(f"{what} has {byte_count:,} bytes; the limit is {most} MiB")


def _check_nesting(text: str, value: object, what: str) -> None:
    if text.count("[") + text.count("{") <= limits.NESTING:
        return
    level = [value]
    for _ in range(limits.NESTING):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list | tuple)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list | tuple)
        ]
        if not level:
            return
    raise _too_deep(what)


def _too_deep(what: str) -> InvalidInput:
    return InvalidInput(f"{what} is nested more than {limits.NESTING} levels deep")
