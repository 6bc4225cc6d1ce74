"""Gives each session one version.

Whoever writes locks sessions first, in the order of their keys, and then their trial.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import bindparam, delete, select, text, update

from evalplane.free_text import check_label
from evalplane_server import subjects
from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.paging import unindexed
from evalplane_server.trials import lifecycle
from evalplane_server.trials.tables import sessions, trial_sessions, trials
from evalplane_server.versions import catalog as versions

IDLE_SECONDS = 24 * 3600
RENEW_SECONDS = IDLE_SECONDS / 24
KEPT_SECONDS = 90 * 24 * 3600

# A subject with its live version and its running trial, if it has them, and the time.
WITH_TRIAL = versions.WITH_LIVE.add_columns(
    trials.c.id.label("trial_id"),
    *trials.c["is_watch", "candidate", "baseline", "share", "salt", "outcome", "window"],
    lifecycle.TAKES_SESSIONS.label("takes_sessions"),
    NOW.label("now"),
).outerjoin(trials, lifecycle.IS_RUNNING & (trials.c.subject_id == subjects.subjects.c.id))

# Keys travel as a JSON object, which both databases unpack alike, so that one statement with one
# plan serves any number of them. Processes that race for a key wait here for the first.
_IS_IDLE = f"excluded.seen_at - sessions.seen_at > {IDLE_SECONDS}"
_IS_REVOKED = """sessions.epoch < (SELECT revoked_in FROM versions
    WHERE versions.subject_id = sessions.subject_id AND versions.number = sessions.version)"""
_SEE = text(f"""
    INSERT INTO sessions (subject_id, sticky_key, version, epoch, seen_at, is_beginning)
    SELECT :subject, key, CAST(CAST(value AS TEXT) AS INTEGER), :epoch, :now, true
    FROM json_each(:offers) WHERE true
    ON CONFLICT (subject_id, sticky_key) DO UPDATE SET
        version = CASE WHEN {_IS_IDLE} THEN excluded.version
            WHEN {_IS_REVOKED} THEN :live ELSE sessions.version END,
        epoch = CASE WHEN {_IS_IDLE} OR {_IS_REVOKED} THEN excluded.epoch ELSE sessions.epoch END,
        seen_at = excluded.seen_at,
        is_beginning = {_IS_IDLE}
    RETURNING sticky_key, version, is_beginning
""")
_THIS = sessions.c.subject_id == bindparam("subject")
_GIVE = update(sessions).where(_THIS, sessions.c.sticky_key == bindparam("key"))

_KEYS = text("SELECT key FROM json_each(:keys)").columns(key=sessions.c.sticky_key.type).subquery()
_VERSION = select(sessions.c.version).where(_THIS, sessions.c.sticky_key == _KEYS.c.key)
_LOCK = select(_KEYS.c.key, _VERSION.with_for_update(key_share=True).scalar_subquery())
_POSITION = select(trial_sessions.c.position).where(
    trial_sessions.c.sticky_key == _KEYS.c.key,
    unindexed(trial_sessions.c.trial_id == bindparam("trial")),
)
_PLACES = (
    select(
        _KEYS.c.key,
        _POSITION.scalar_subquery().label("position"),
        *trials.c["assigned", "most_sessions"],
        NOW.label("now"),
    )
    .join_from(_KEYS, trials, trials.c.id == bindparam("trial"))
    .where(lifecycle.IS_RUNNING, lifecycle.TAKES_SESSIONS)
    .with_for_update(of=trials, key_share=True)
)
_COUNT = update(trials).where(trials.c.id == bindparam("trial"))


def check_key(sticky_key: str) -> str:
    return check_label(sticky_key, "the sticky key")


def versions_for(tx: Transaction, subject: Row, sticky_keys: Iterable[str]) -> dict[str, int]:
    """The subject, read with `WITH_TRIAL`, must have a live version. It need not be locked.

    A session whose version was revoked gets the live one, and joins no trial, being midway.
    """
    live = subject.live_version
    in_trial = subject.takes_sessions and lifecycle.live_version_of(subject) == live
    offers = {key: _arm_of(subject, key) if in_trial else live for key in sorted(sticky_keys)}
    seen = tx.all(
        _SEE,
        subject=subject.id,
        offers=json.dumps(offers),
        live=live,
        epoch=subject.epoch,
        now=subject.now,
    )
    given = {row.sticky_key: row.version for row in seen}
    beginning = [row.sticky_key for row in seen if row.is_beginning]
    if in_trial and beginning and (left_out := _join(tx, subject, beginning, offers)):
        changes = [{"subject": subject.id, "key": key, "version": live} for key in left_out]
        tx.connection.execute(_GIVE, changes)
        given |= dict.fromkeys(left_out, live)
    return given


def lock(tx: Transaction, subject_id: int, sticky_keys: Iterable[str]) -> dict[str, int | None]:
    """Return each session's version, or None for a key that has no session."""
    return tx.mapping(_LOCK, subject=subject_id, keys=_as_json(sticky_keys))


def is_on_candidate(salt: bytes, sticky_key: str, share: float) -> bool:
    return int.from_bytes(hashlib.sha256(salt + sticky_key.encode()).digest()[:8]) < share * 2**64


def forget_old(tx: Transaction) -> None:
    tx.execute(delete(sessions).where(sessions.c.seen_at < tx.now() - KEPT_SECONDS))


def _arm_of(trial: Row, sticky_key: str) -> int:
    on_candidate = is_on_candidate(trial.salt, sticky_key, trial.share)
    return int(trial.candidate if on_candidate else trial.baseline)


def _join(
    tx: Transaction, trial: Row, sticky_keys: Sequence[str], arms: Mapping[str, int]
) -> Sequence[str]:
    """Give each session its place in the trial, and return those for which there is none."""
    places = tx.all(_PLACES, trial=trial.trial_id, keys=_as_json(sticky_keys))
    if not places:
        return sticky_keys
    # A key that comes back after being idle keeps its arm, and is counted once.
    new = [place.key for place in places if place.position is None]
    *_, assigned, most, now = places[0]
    rows = [
        (trial.trial_id, position, key, arms[key] == trial.candidate, now, None)
        for position, key in zip(range(assigned, most), new, strict=False)
    ]
    tx.insert_rows(trial_sessions, rows)
    tx.execute(_COUNT, trial=trial.trial_id, assigned=assigned + len(rows))
    return new[len(rows) :]


def _as_json(sticky_keys: Iterable[str]) -> str:
    return json.dumps(dict.fromkeys(sorted(sticky_keys)))
