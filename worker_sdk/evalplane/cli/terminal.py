"""Lines for people: results on stdout and notices on stderr. No data can steer the terminal."""

import contextlib
import logging
import shutil
import sys
import textwrap
from collections.abc import Iterator


def printable(text: str) -> str:
    """Spell out escapes, line breaks and half surrogates."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def width() -> int:
    return shutil.get_terminal_size().columns


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def say_wrapped(prose: str) -> None:
    lines = textwrap.wrap(
        printable(prose), min(width(), 100), break_long_words=False, break_on_hyphens=False
    )
    print("\n".join(lines), flush=True)


def tell(notice: str) -> None:
    print(printable(notice), file=sys.stderr, flush=True)


def tell_note(note: str) -> None:
    tell(f"note: {note}")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        for line in self.format(record).split("\n"):
            tell(line)


@contextlib.contextmanager
def logs_as_notices(name: str) -> Iterator[None]:
    logger, handler = logging.getLogger(name), _Notices()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    # The user's module may set up logging too, which would print each line twice.
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
