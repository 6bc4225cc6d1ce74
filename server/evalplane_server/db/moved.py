"""A SQLite file that has moved to PostgreSQL stays as it was, but nothing may use it by mistake."""

from pathlib import Path

from evalplane.errors import WrongState


def mark(sqlite_file: Path, new_home: str) -> None:
    _marker(sqlite_file).write_text(f"{new_home}\n")


def unmark(sqlite_file: Path) -> None:
    note_server(sqlite_file, None)
    _marker(sqlite_file).unlink(missing_ok=True)


def check_still_here(sqlite_file: Path) -> None:
    marker = _marker(sqlite_file)
    if marker.exists():
        raise WrongState(
            f"{sqlite_file} has moved to {marker.read_text().strip()}; name that in "
            f"EVALPLANE_DATABASE, or delete {marker} to go back to the data as it was then"
        )


def note_server(sqlite_file: Path, other_database: str | None) -> None:
    """Remember whether the directory's latest server left the file aside, without moving it."""
    if other_database and sqlite_file.exists():
        _note(sqlite_file).write_text(f"{other_database}\n")
    else:
        _note(sqlite_file).unlink(missing_ok=True)


def check_not_left_aside(sqlite_file: Path) -> None:
    note = _note(sqlite_file)
    if note.exists():
        raise WrongState(
            f"the latest server here used {note.read_text().strip()}, not {sqlite_file}; "
            f"name that in EVALPLANE_DATABASE, or delete {note} if you mean the file"
        )


def _note(sqlite_file: Path) -> Path:
    return sqlite_file.with_name(f"{sqlite_file.name}.unused")


def _marker(sqlite_file: Path) -> Path:
    return sqlite_file.with_name(f"{sqlite_file.name}.moved")
