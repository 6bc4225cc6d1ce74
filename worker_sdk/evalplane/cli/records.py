"""Messages as the JSON that `--json` and `--out` print."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from google.protobuf.duration_pb2 import Duration
from google.protobuf.message import Message
from google.protobuf.timestamp_pb2 import Timestamp

from evalplane.client.words import word_for
from evalplane.v1.experiments_pb2 import RUN_STATUS_COMPLETED, Run


def record(message: Message) -> dict[str, Any]:
    """Unlike protobuf's own JSON, this keeps 64-bit integers numbers and opens users' JSON."""
    fields: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        name, value = field.name, getattr(message, field.name)
        if name.endswith("_json"):
            # Left out when absent, because null is a value that a user may have given.
            if value:
                fields[name.removesuffix("_json")] = json.loads(value)
        elif field.has_presence and not message.HasField(name):
            fields[name] = None
        elif isinstance(value, Duration):
            fields[f"{name}_seconds"] = value.ToTimedelta().total_seconds()
        else:
            fields[name] = _plain(value, field.enum_type)
    return fields


def _plain(value: Any, enum: Any) -> Any:
    if isinstance(value, Timestamp):
        return value.ToJsonString()
    if isinstance(value, Message):
        return record(value)
    if isinstance(value, str | int | float):
        return word_for(enum, int(value)) if enum else value
    return [_plain(element, enum) for element in value]


def run_line(run: Run) -> str:
    """A run as one flat line of an export."""
    full = record(run)
    item = full["item"]
    unfinished = run.status != RUN_STATUS_COMPLETED and run.failed_attempts
    error = full["failed_attempts"][-1]["error"] if unfinished else None
    line = {
        "run": run.number,
        "arm": full["arm"],
        "trial": run.trial,
        "item": run.item.number,
        **({"id": run.item.id} if run.item.id else {}),
        **{key: item[key] for key in ("input", "expected") if key in item},
        "output": full.get("output"),
        "status": full["status"],
        "attempts": run.attempts,
        "agent_failed": run.agent_failed,
        "scores": {score["name"]: score["value"] for score in full["scores"]},
        "error": error and {"kind": error["kind"], "message": error["message"]},
        "usage": full["usage"],
        "seconds": full["seconds"],
    }
    return json.dumps(line)


def print_json(value: Message | dict[str, Any]) -> None:
    print(json.dumps(record(value) if isinstance(value, Message) else value), flush=True)


def print_json_array(messages: Iterable[Message]) -> None:
    """Print as the pages arrive, so that a long list needs no more memory than a short one."""
    empty = True
    for message in messages:
        sys.stdout.write(("[" if empty else ",\n ") + json.dumps(record(message)))
        empty = False
    print("[]" if empty else "]", flush=True)
