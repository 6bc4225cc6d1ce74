"""The last known live versions, kept for a process that starts during an outage."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

from evalplane.connection import Endpoint
from evalplane.resolving.resolution import Answer
from evalplane.v1.versions_pb2 import Version

# RuntimeError: a user without a home, or a file that is nested too deeply.
_UNUSABLE = (OSError, RuntimeError, ValueError, TypeError)


def read(endpoint: Endpoint, subject: str) -> Answer | None:
    with contextlib.suppress(*_UNUSABLE):
        match json.loads(_file(endpoint, subject).read_bytes()):
            case {"id": str(version_id), "content_json": str(content_json)}:
                return Answer.of(content_json, version_id, "disk")
    return None


def write(endpoint: Endpoint, subject: str, version: Version) -> None:
    import tempfile  # slow to import

    with contextlib.suppress(*_UNUSABLE):
        file = _file(endpoint, subject)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=file.parent)
        try:
            with os.fdopen(descriptor, "w") as opened:
                json.dump({"id": version.id, "content_json": version.content_json}, opened)
            Path(draft).replace(file)
        finally:
            Path(draft).unlink(missing_ok=True)


def forget(endpoint: Endpoint, subject: str) -> None:
    with contextlib.suppress(*_UNUSABLE):
        _file(endpoint, subject).unlink()


def _file(endpoint: Endpoint, subject: str) -> Path:
    folder = os.environ.get("EVALPLANE_CACHE_DIR") or Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "evalplane"
    )
    # The key stands for the project, and only a holder of that key finds the file.
    identity = json.dumps([endpoint.address, endpoint.api_key, subject])
    return Path(folder, "live", f"{hashlib.sha256(identity.encode()).hexdigest()}.json")
