"""Lines for people: results on stdout and notices on stderr. No data can steer the terminal."""

import contextlib
import logging
import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping


def printable(text: str) -> str:
    """Spell out escapes, line breaks and half surrogates."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def width() -> int:
    return shutil.get_terminal_size().columns


def say(line: str = "") -> None:
    print(printable(line), flush=True)


def say_wrapped(prose: str, label: str = "") -> None:
    """Wrap `prose`, hanging beside `label`."""
    lines = textwrap.wrap(
        printable(prose),
        min(width(), 100),
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
    print("\n".join(lines), flush=True)


def say_steps(commands_by_purpose: Mapping[str, str]) -> None:
    if commands_by_purpose:
        say()
    for purpose, command in commands_by_purpose.items():
        say(f"{purpose}:")
        say(f"  {command}")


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
