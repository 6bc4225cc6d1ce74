"""The server's log: a line per event, as JSON or text, with nothing secret or sealed in it.

Any exception's message may quote a value, such as a holdout item that a statement choked on. So
a failure is logged as its types, codes and places, and another library's line without its values.
"""

import contextlib
import json
import logging
import re
import sys
import traceback
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from evalplane_server.background import log

_CREDENTIALS = re.compile(r"(?<=\bep_)[\w-]{20,}|(?<=password=)[^&\s]+|(?<=://)[^/\s]*(?=@)")
_BEFORE_ANY_VALUE = re.compile(r"[\w ,.%-]*")
_CODES = ("sqlstate", "constraint_name", "sqlite_errorname", "errno")


class _Json(JsonFormatter):
    def format(self, record: logging.LogRecord) -> str:
        is_own = record.name == log.name
        fields: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
        }
        if is_own:
            self.add_fields(fields, record, {"message": record.getMessage()})
        else:
            fields |= {"message": _without_values(record), "logger": record.name}
        if record.exc_info and record.exc_info[1]:
            fields["errors"] = list(_outline(record.exc_info[1]))
        return self.serialize_log_record({name: _hidden(v) for name, v in fields.items()})


class _Text(_Json):
    def serialize_log_record(self, log_data: dict[str, Any]) -> str:
        errors = log_data.pop("errors", ())
        time, level, message = (log_data.pop(name) for name in ("time", "level", "message"))
        lines = [f"{time} {level.upper()} {json.dumps(message)[1:-1]}{_pairs(log_data)}"]
        for error in errors:
            kind, stack = error.pop("type"), error.pop("stack")
            lines += [f"  {kind}{_pairs(error)}", *(f"    {place}" for place in stack)]
        return "\n".join(lines)


@contextlib.contextmanager
def to_stderr(style: str, level: str) -> Iterator[None]:
    """Other libraries are heard from warnings up: below that, they print statements and rows."""
    handler, root, earlier_level = logging.StreamHandler(sys.stderr), logging.getLogger(), log.level
    handler.setFormatter({"json": _Json, "text": _Text}[style]())
    handler.setLevel(level.upper())
    handler.addFilter(lambda record: record.name == log.name or record.levelno >= logging.WARNING)
    root.addHandler(handler)
    log.setLevel(level.upper())
    try:
        yield
    finally:
        root.removeHandler(handler)
        log.setLevel(earlier_level)


def _hidden(value: object) -> object:
    """A second line of defence: nothing is meant to log these."""
    return _CREDENTIALS.sub("***", value) if isinstance(value, str) else value


def _without_values(record: logging.LogRecord) -> str:
    start = _BEFORE_ANY_VALUE.match(record.msg) if isinstance(record.msg, str) else None
    return start[0].strip() if start else ""


def _outline(error: BaseException) -> Iterator[dict[str, Any]]:
    """The error, and then what led to it."""
    chain = [error]
    for each in chain:
        kind = type(each)
        frames = traceback.walk_tb(each.__traceback__)
        yield {
            "type": f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins."),
            **{name: code for name in _CODES if (code := getattr(each, name, None))},
            "stack": [f"{f.f_code.co_filename}:{line} in {f.f_code.co_name}" for f, line in frames],
        }
        members = each.exceptions if isinstance(each, BaseExceptionGroup) else ()
        earlier = (each.__cause__ or each.__context__, *members)
        chain += [cause for cause in earlier if cause is not None and cause not in chain]


def _pairs(fields: dict[str, Any]) -> str:
    return "".join(f" {name}={json.dumps(value, default=str)}" for name, value in fields.items())
