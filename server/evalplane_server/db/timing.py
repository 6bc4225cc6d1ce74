"""Times a database's writes, each from its wait for a connection to its commit."""

import time
from collections.abc import Callable
from typing import Any

from evalplane_server.db.database import Database
from evalplane_server.db.engines import Mode


def report_commits(db: Database, record: Callable[[float], object]) -> None:
    run = db._engine.run

    async def timed(work: Callable[..., Any], mode: Mode) -> Any:
        started = time.monotonic()
        answer = await run(work, mode)
        if mode is not Mode.READ:
            record(time.monotonic() - started)
        return answer

    db._engine.run = timed  # type: ignore[method-assign]
