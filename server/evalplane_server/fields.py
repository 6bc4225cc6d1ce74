"""Fields that many requests and replies share: names, JSON bodies and times."""

import json
import re

from google.protobuf import json_format
from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from evalplane import json_text
from evalplane.errors import InvalidInput
from evalplane.free_text import quoted

NAME = r"\w[\w.-]{0,99}"
NAME_RULE = "up to 100 letters, digits, dots, dashes and underscores"
DEFAULT_POOL = "default"


def check_name(name: str, what: str) -> str:
    if not name:
        raise InvalidInput(f"the {what} has no name; give one of {NAME_RULE}")
    if not re.fullmatch(NAME, name):
        raise InvalidInput(f"{quoted(name)} is no {what} name; use {NAME_RULE}")
    return name


def json_body(request: Message, oneof: str, what: str) -> str | None:
    """The unchecked JSON text of a oneof that offers text or a `Value`, or None if it is unset."""
    field = request.WhichOneof(oneof)
    if field is None:
        return None
    body = getattr(request, field)
    if isinstance(body, str):
        return body
    try:
        value = json.loads(json_format.MessageToJson(body, sort_keys=True), parse_float=_as_typed)
    except (ValueError, json_format.Error) as error:
        raise InvalidInput(f"{what} is not JSON: {error}") from None
    return json_text.dump(value, what)


def _as_typed(digits: str) -> float:
    """A `Value` turns 219 into 219.0."""
    number = float(digits)
    return int(number) if number.is_integer() and abs(number) <= 2**53 else number


def timestamp(seconds: float | None) -> Timestamp | None:
    if seconds is None:
        return None
    return Timestamp(seconds=int(seconds), nanos=int(seconds % 1 * 1e6) * 1000)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def seconds_of(duration: Duration) -> float:
    return duration.seconds + duration.nanos / 1e9
