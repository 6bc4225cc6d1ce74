"""These verbs open the database themselves, and so need no key."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from evalplane import embedding
from evalplane.cli import options
from evalplane.cli.records import print_json
from evalplane.cli.status import status_line
from evalplane.cli.terminal import say, tell
from evalplane.data_dir import DataDir

verbs = typer.Typer()

File = Annotated[Path, typer.Argument(metavar="FILE")]
Directory = Annotated[Path, typer.Option(metavar="DIR", help="Holds the SQLite database.")]


def _not_empty(url: str | None) -> str | None:
    if url == "":  # as from an unset variable, which must not come to mean SQLite
        raise typer.BadParameter("it is empty; give a postgresql:// URL")
    return url


DATABASE_URL = typer.Option(
    metavar="URL", envvar="EVALPLANE_DATABASE", callback=_not_empty, help="A postgresql:// URL."
)


@verbs.command()
def backup(
    file: File,
    data_dir: Directory = DataDir.path,
    database: Annotated[str | None, DATABASE_URL] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a backup.")] = False,
    as_json: options.Json = False,
) -> None:
    """Write every project to a file, holdouts included. Servers may keep running."""
    with _progress() as on_rows:
        copied = embedding.backups.back_up(data_dir, database, file, replace, on_rows)
    _print(copied, "Backed up {rows} of {source} to {target}.", as_json)


@verbs.command()
def verify(file: File, as_json: options.Json = False) -> None:
    """Read a backup to its end, and check that it is whole."""
    with _progress() as on_rows:
        copied = embedding.backups.verify(file, on_rows)
    _print(copied, "{source} is whole: {rows}, as of {taken_at}.", as_json)


@verbs.command()
def restore(
    context: typer.Context,
    file: File,
    data_dir: Directory = DataDir.path,
    database: Annotated[str | None, DATABASE_URL] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Delete what the database holds.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Fill a database of either kind from a backup. Stop its servers first."""
    given_by = (context.get_parameter_source(name) for name in ("data_dir", "database"))
    if [source and source.name for source in given_by] == ["COMMANDLINE", "ENVIRONMENT"]:
        raise typer.BadParameter(
            "EVALPLANE_DATABASE names another target; unset it, or leave this option out",
            param_hint="--data-dir",
        )
    with _progress() as on_rows:
        copied = embedding.backups.restore(data_dir, database, file, replace, on_rows)
    _print(copied, "Restored {rows} to {target}, as of {taken_at}.", as_json)
    _tell_of_replacing(copied)
    tell("The keys are the backup's. If you have none, start `evalplane serve --new-admin-key`.")


@verbs.command()
def move(
    database: Annotated[str, DATABASE_URL],
    data_dir: Directory = DataDir.path,
    as_json: options.Json = False,
) -> None:
    """Move every project from SQLite to a new PostgreSQL database. Stop the server first."""
    with _progress() as on_rows:
        copied = embedding.backups.move(data_dir, database, on_rows)
    _print(copied, "Moved {rows} from {source} to {target}.", as_json)
    _tell_of_replacing(copied)
    tell("Start `evalplane serve` with that database. Every key of the old one still works.")


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[str, int], None]]:
    with status_line() as show:
        yield lambda table, rows: show(f"{rows:,} rows, now in {table}")


def _print(copied: "embedding.backups.Copied", sentence: str, as_json: bool) -> None:
    fields = dataclasses.asdict(copied)
    if as_json:
        print_json(fields)
    else:
        say(sentence.format_map(fields | {"rows": f"{sum(copied.rows.values()):,} rows"}))


def _tell_of_replacing(copied: "embedding.backups.Copied") -> None:
    if copied.replaced:
        tell("What the database held before is gone, its keys included.")
