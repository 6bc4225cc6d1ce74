"""Files that a command line names. `-` is stdin, and an error names the file."""

import json
import sys
from pathlib import Path

from evalplane import json_text
from evalplane.errors import InvalidInput


def name_of(file: str) -> str:
    return "stdin" if file == "-" else file


def read_text(file: str) -> str:
    """Read UTF-8, or the UTF-16 that PowerShell writes, with or without a byte order mark."""
    raw = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InvalidInput(
            f"{name_of(file)}, line {line}: this is not UTF-8; save it as that"
        ) from None


def read_json(file: str) -> object:
    return json_text.load(read_text(file), name_of(file))


def check_writable(path: Path) -> None:
    """Fail now, rather than after the runs are paid for."""
    existed = path.exists()
    try:
        path.open("a").close()
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None
    if not existed:
        path.unlink()
