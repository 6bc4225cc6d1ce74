"""Gives each session one version."""

import hashlib

from sqlalchemy import bindparam, delete, select, update

from evalplane.free_text import check_label
from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.trials import lifecycle
from evalplane_server.trials.tables import sessions, trial_sessions, trials
from evalplane_server.versions.tables import versions

IDLE_SECONDS = 24 * 3600
RENEW_SECONDS = IDLE_SECONDS / 24
KEPT_SECONDS = 90 * 24 * 3600

_THIS = (sessions.c.subject_id == bindparam("subject")) & (
    sessions.c.sticky_key == bindparam("key")
)
_REVOKED_IN = select(versions.c.revoked_in).where(
    versions.c.subject_id == sessions.c.subject_id, versions.c.number == sessions.c.version
)
_FIND = select(
    sessions.c.version,
    (NOW - sessions.c.seen_at).label("unseen_for"),
    (_REVOKED_IN.scalar_subquery() > sessions.c.epoch).label("is_revoked"),
).where(_THIS)
_TRIAL = select(trials).where(
    lifecycle.IS_RUNNING, trials.c.subject_id == bindparam("subject"), lifecycle.TAKES_SESSIONS
)
_NEXT_POSITION = (
    update(trials)
    .where(trials.c.id == bindparam("trial"), lifecycle.IS_RUNNING, lifecycle.TAKES_SESSIONS)
    .values(assigned=trials.c.assigned + 1)
    .returning(trials.c.assigned - 1, NOW)
)
_HAS_JOINED = select(trial_sessions.c.position).where(
    trial_sessions.c.sticky_key == bindparam("key"), trial_sessions.c.trial_id == bindparam("trial")
)


def check_key(sticky_key: str) -> str:
    return check_label(sticky_key, "the sticky key")


def version_for(tx: Transaction, subject: Row, sticky_key: str) -> int:
    """The subject must have a live version. It need not be locked."""
    this = {"subject": subject.id, "key": sticky_key}
    # Processes that race for one key wait here for the first.
    placeholder = tx.upsert(sessions).on_conflict_do_nothing().returning(sessions.c.version)
    is_new = tx.first(
        placeholder,
        subject_id=subject.id,
        sticky_key=sticky_key,
        version=subject.live_version,
        epoch=subject.epoch,
        seen_at=tx.now(),
    )
    if is_new:
        version = _assign(tx, subject, sticky_key)
        if version == subject.live_version:
            return version
    else:
        known = tx.one(_FIND.with_for_update(of=sessions, key_share=True), **this)
        if known.unseen_for > IDLE_SECONDS:
            version = _assign(tx, subject, sticky_key)
        elif known.is_revoked:
            version = subject.live_version  # and into no trial, being midway
        else:
            tx.execute(update(sessions).where(_THIS).values(seen_at=NOW), **this)
            return int(known.version)
    giving = update(sessions).where(_THIS).values(version=version, epoch=subject.epoch, seen_at=NOW)
    tx.execute(giving, **this)
    return version


def current_version(tx: Transaction, subject_id: int, sticky_key: str) -> int | None:
    known = tx.first(_FIND, subject=subject_id, key=sticky_key)
    return int(known.version) if known else None


def is_on_candidate(salt: bytes, sticky_key: str, share: float) -> bool:
    return int.from_bytes(hashlib.sha256(salt + sticky_key.encode()).digest()[:8]) < share * 2**64


def forget_old(tx: Transaction) -> None:
    tx.execute(delete(sessions).where(sessions.c.seen_at < tx.now() - KEPT_SECONDS))


def _assign(tx: Transaction, subject: Row, sticky_key: str) -> int:
    trial = tx.first(_TRIAL, subject=subject.id)
    if trial is None or lifecycle.live_version_of(trial) != subject.live_version:
        return int(subject.live_version)
    on_candidate = is_on_candidate(trial.salt, sticky_key, trial.share)
    # A key that comes back after being idle keeps its arm, and is counted once.
    if not tx.first(_HAS_JOINED, key=sticky_key, trial=trial.id):
        place = tx.first(_NEXT_POSITION, trial=trial.id)
        if place is None:
            return int(subject.live_version)
        tx.insert_rows(
            trial_sessions, [(trial.id, place[0], sticky_key, on_candidate, place[1], None)]
        )
    return int(trial.candidate if on_candidate else trial.baseline)
