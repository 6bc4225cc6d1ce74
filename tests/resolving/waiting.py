import contextlib
import time

from evalplane import EvalplaneError

SUBJECT = "harness:desk"
PATIENCE = 30


def resolved(plane, subject=SUBJECT, sticky_key=None, **wanted):
    """Wait for a resolution with these fields. An app gets no signal of a push, so this polls."""
    give_up, seen = time.monotonic() + PATIENCE, None
    while time.monotonic() < give_up:
        with contextlib.suppress(EvalplaneError):
            seen = plane.resolve(subject, sticky_key=sticky_key)
            if all(getattr(seen, name) == value for name, value in wanted.items()):
                return seen
        time.sleep(0.01)
    raise AssertionError(f"wanted {wanted}, and last saw {seen}")
