"""A SQLite file that has moved to PostgreSQL stays as it was, but nothing may use it by mistake."""

from pathlib import Path

from evalplane.errors import WrongState


def mark(sqlite_file: Path, new_home: str) -> None:
    _marker(sqlite_file).write_text(f"{new_home}\n")


def unmark(sqlite_file: Path) -> None:
    _marker(sqlite_file).unlink(missing_ok=True)


def check_still_here(sqlite_file: Path) -> None:
    marker = _marker(sqlite_file)
    if marker.exists():
        raise WrongState(
            f"{sqlite_file} has moved to {marker.read_text().strip()}; name that in "
            f"EVALPLANE_DATABASE, or delete {marker} to go back to the data as it was then"
        )


def _marker(sqlite_file: Path) -> Path:
    return sqlite_file.with_name(f"{sqlite_file.name}.moved")
