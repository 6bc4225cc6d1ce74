"""Takes the steps of pruning one after another, so that other work goes on between them."""

import contextlib
import functools
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from datetime import timedelta

from evalplane.errors import InvalidInput, Unavailable
from evalplane.v1 import retention_pb2 as pb
from evalplane_server.access import Caller, audit
from evalplane_server.db import Database, Transaction
from evalplane_server.fields import seconds_of
from evalplane_server.retention import steps

_KINDS = {
    pb.PRUNABLE_FEEDBACK: "feedback",
    pb.PRUNABLE_TRACES: "traces",
    pb.PRUNABLE_EXPERIMENTS: "experiments",
}


async def prune(
    db: Database, caller: Caller, request: pb.PruneRequest
) -> AsyncGenerator[pb.PruneResponse]:
    if not request.HasField("older_than") or (age := seconds_of(request.older_than)) < 0:
        raise InvalidInput("say how old a record must be to go, with older_than")
    if not set(request.only) <= set(_KINDS):
        raise InvalidInput("only feedback, traces and experiments can be pruned")
    kinds = sorted(set(request.only) or _KINDS)
    before = await db.read(Transaction.now) - age
    scope = steps.Scope(caller.project_id, before, frozenset(kinds), request.dry_run)
    target = f"{', '.join(_KINDS[kind] for kind in kinds)} older than {timedelta(seconds=age)}"
    gone: Counter[str] = Counter()
    outcome = "prune.stop"
    if not scope.is_dry:
        # First, so that not even a killed server deletes anything unrecorded.
        await db.write(audit.record, caller, "prune.start", target)
    try:
        for step in await _steps(db, scope):
            after = 0
            while taken := await (db.read if scope.is_dry else db.write)(step, after):
                after = taken.last_id
                gone.update(taken.gone)
                yield pb.PruneResponse(**gone)
        if not scope.is_dry:
            await clear_remains(db)
        outcome = "prune.finish"
    finally:
        if not scope.is_dry:
            detail = ", ".join(f"{name}: {count:,}" for name, count in gone.items())
            with contextlib.suppress(Unavailable):
                await db.write(audit.record, caller, outcome, target, detail)
    yield pb.PruneResponse(**gone)


async def clear_remains(db: Database) -> None:
    while await db.write(steps.clear_remains):
        pass


async def _steps(
    db: Database, scope: steps.Scope
) -> list[Callable[[Transaction, int], steps.Step | None]]:
    chosen: list[Callable[..., steps.Step | None]] = []
    if pb.PRUNABLE_FEEDBACK in scope.kinds:
        for subject_id in await db.read(steps.subject_ids, scope.project_id):
            chosen.append(functools.partial(steps.prune_feedback, subject_id=subject_id))
    if pb.PRUNABLE_TRACES in scope.kinds:
        chosen.append(steps.prune_traces)
    if pb.PRUNABLE_EXPERIMENTS in scope.kinds:
        chosen.append(steps.prune_experiments)
    return [functools.partial(step, scope=scope) for step in chosen]
