"""A file's text, in blocks or in lines, with every line ending as a line feed."""

import codecs
import io
import json
from collections.abc import Callable, Iterable, Iterator

from evalplane import limits
from evalplane.errors import InvalidInput

BLOCK_BYTES = 256 * 1024
# A row also holds escapes and columns that are left out, so it may be longer than its item.
ROW_CHARACTERS = 4 * limits.PAYLOAD_BYTES


def read_blocks(
    stream: io.BufferedReader, file: str, encoding: str | None, progress: Callable[[int], None]
) -> Iterator[str]:
    encoding = encoding or json.detect_encoding(stream.peek(4)[:4])
    try:
        "".encode(encoding)  # Unlike a lookup, this refuses codecs that are not for text.
    except LookupError:
        raise InvalidInput(
            f'there is no encoding "{encoding}"; --encoding takes a name such as cp1252'
        ) from None
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    line, bytes_read = 1, 0
    while True:
        data = stream.read(BLOCK_BYTES)
        state = decoder.getstate()
        try:
            block = decoder.decode(data, final=not data)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                decoder.setstate(state)
                before = decoder.decode(data[: error.start - len(error.object)])
                line += before.count("\n")
            raise InvalidInput(
                f"{file} line {line} is not {encoding.removesuffix('-sig')} text; save the file "
                "as UTF-8, or name its encoding with --encoding, such as cp1252"
            ) from None
        yield block if bytes_read else block.removeprefix("\ufeff")
        if not data:
            return
        line += block.count("\n")
        bytes_read += len(data)
        progress(bytes_read)


def split_lines(blocks: Iterable[str], file: str) -> Iterator[str]:
    line, unfinished = 1, ""
    for block in blocks:
        ended, newline, rest = block.rpartition("\n")
        if newline:
            lines = (unfinished + ended).split("\n")
            yield from [text + "\n" for text in lines]
            line, unfinished = line + len(lines), ""
        unfinished += rest
        if len(unfinished) > ROW_CHARACTERS:
            raise row_too_large(f"{file} line {line}")
    if unfinished:
        yield unfinished


def row_too_large(place: str) -> InvalidInput:
    most = limits.PAYLOAD_BYTES // limits.MIB
    return InvalidInput(f"{place}: the row is too large; the limit for an item is {most} MiB")
