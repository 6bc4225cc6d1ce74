"""A database's URL and its errors, in forms that show no password and no row."""

import contextlib

from sqlalchemy import URL, exc, make_url

from evalplane.errors import InvalidInput


def postgres_url(url: str) -> URL:
    with contextlib.suppress(exc.ArgumentError, ValueError):
        parsed = make_url(url)
        if parsed.get_backend_name() in ("postgresql", "postgres"):
            _, _, from_password_on = url.partition("://")[2].partition(":")
            if from_password_on.count("@") > 1:  # the password's end would pass for the host
                raise InvalidInput(
                    "the database's URL has more than one @; write the others as %40"
                )
            return parsed.set(drivername="postgresql")
    raise InvalidInput(
        "the database must be a URL such as postgresql://USER@HOST:5432/NAME; "
        "leave it out for SQLite in the data directory"
    )


def reason(failure: BaseException) -> str:
    """Later lines of a database's message can quote a row."""
    cause = getattr(failure, "orig", None) or failure
    return str(cause).partition("\n")[0] or type(cause).__name__
