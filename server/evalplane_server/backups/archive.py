"""The backup file, which is the same for both databases.

After its first line come frames: a header, batches of rows, and an end that counts them. A frame
is four bytes of length, then MessagePack in gzip, whose checksum shows damage before a row is used.
"""

import contextlib
import gzip
import os
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec

from evalplane import limits
from evalplane.errors import AlreadyExists, InvalidInput
from evalplane_server.backups.contents import Batch, Contents, Header

_MARK, _FORMAT = b"evalplane backup ", b"1\n"
_LARGEST_FRAME = 256 * limits.MIB


class _End(msgspec.Struct, frozen=True, tag=True):
    rows: dict[str, int]


_DECODER = msgspec.msgpack.Decoder(Header | Batch | _End)


def check_destination(path: Path, replace: bool) -> None:
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_MARK)) == _MARK:
                if replace:
                    return
                raise AlreadyExists(f"the backup {path} exists; pass --replace, or name another")
    raise AlreadyExists(f"{path} exists and is no backup; name another file")


def write(path: Path, contents: Contents) -> None:
    rows: Counter[str] = Counter()
    with _whole_or_absent(path) as file:
        file.write(_MARK + _FORMAT + _frame(contents.header))
        for batch in contents.batches:
            file.write(_frame(batch))
            rows[batch.table] += len(batch.rows)
        file.write(_frame(_End(dict(rows))))


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Contents]:
    """The file is known to be whole only once its batches have run out."""
    with path.open("rb") as file:
        if file.read(len(_MARK)) != _MARK:
            raise InvalidInput(f"{path} is no backup from `evalplane database backup`")
        if _exactly(file, len(_FORMAT), path) != _FORMAT:
            raise InvalidInput(f"{path} was written by a newer evalplane; upgrade evalplane")
        header = _next_frame(file, path)
        if not isinstance(header, Header):
            raise _damaged(path)
        yield Contents(header, _batches(file, path, header))


def _batches(file: IO[bytes], path: Path, header: Header) -> Iterator[Batch]:
    rows: Counter[str] = Counter()
    while isinstance(part := _next_frame(file, path), Batch):
        if {len(row) for row in part.rows} != {len(header.columns.get(part.table, ()))}:
            raise _damaged(path)
        rows[part.table] += len(part.rows)
        yield part
    if part != _End(dict(rows)) or file.read(1):
        raise _damaged(path)


def _frame(part: Header | Batch | _End) -> bytes:
    packed = gzip.compress(msgspec.msgpack.encode(part), compresslevel=1, mtime=0)
    return len(packed).to_bytes(4) + packed


def _next_frame(file: IO[bytes], path: Path) -> object:
    size = int.from_bytes(_exactly(file, 4, path))
    if size <= _LARGEST_FRAME:
        unpacker = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
        with contextlib.suppress(zlib.error, msgspec.DecodeError):
            body = unpacker.decompress(_exactly(file, size, path), _LARGEST_FRAME)
            if unpacker.eof and not unpacker.unused_data:
                return _DECODER.decode(body)
    raise _damaged(path)


def _exactly(file: IO[bytes], size: int, path: Path) -> bytes:
    read = file.read(size)
    if len(read) < size:
        raise InvalidInput(f"the backup {path} is cut short; copy it again, or use another")
    return read


def _damaged(path: Path) -> InvalidInput:
    return InvalidInput(f"the backup {path} is damaged; copy it again, or use another")


@contextlib.contextmanager
def _whole_or_absent(path: Path) -> Iterator[IO[bytes]]:
    """The file has mode 0600 from its first byte, and its name only once it is on the disk."""
    draft = None
    try:
        handle, draft = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None
    finally:
        if draft:
            Path(draft).unlink(missing_ok=True)
