"""A progress bar on stderr, drawn only on a terminal and gone when it ends."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Literal


@contextlib.contextmanager
def progress_bar(
    label: str, unit: Literal["runs", "bytes"]
) -> Iterator[Callable[[int, int | None], None]]:
    """Give a function that takes how much is done, and of how much."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn()
        if unit == "bytes"
        else progress.TextColumn("{task.completed:,} of {task.total:,} runs"),
        progress.TimeRemainingColumn(),
        # Given outright, since the bar replaces sys.stderr to keep notices above itself.
        console=Console(file=sys.stderr, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(label, total=None, visible=False)
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=True)
