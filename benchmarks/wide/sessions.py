"""What apps do: new sticky keys in a live trial, feedback on them, and watching for a version."""

from benchmarks import in_app, workload
from benchmarks.plane import SUBJECT
from benchmarks.wide import lists
from benchmarks.wide.case import STUBS, calls, command, step


def in_a_trial(place, sizes):
    """`sizes` has the number of sessions for each number of callers."""
    proposal = in_app.start_trial(place.client)
    for at_once, size in sizes.items():
        yield from resolve_and_rate(place, size, at_once)
    sessions = 3 * sum(sizes.values())
    assert place.client.get_proposal(proposal.id).trial.assigned_sessions == sessions
    yield from lists.read(place, "feedback", sessions, f"feedback list {SUBJECT}", subject=SUBJECT)


def resolve_and_rate(place, size, at_once):
    def session(name):
        return {"subject": SUBJECT, "sticky_key": f"{at_once}-{name}"}

    yield from calls(
        place,
        f"New sticky keys, {at_once} at a time",
        size,
        lambda sdk, name: sdk.resolve(**session(name)),
        lambda api, name: api.Resolve(**session(name)),
        at_once,
    )
    yield from calls(
        place,
        f"Feedback, {at_once} at a time",
        size,
        lambda sdk, name: sdk.feedback(**session(name), **in_app.RATING),
        lambda api, name: api.SendFeedback(target=session(name), **in_app.RATING),
        at_once,
    )


def keys_and_feedback(place, size):
    yield from in_a_trial(place, {1: size, workload.CONCURRENCY: 3 * size})
    line = f"feedback send {SUBJECT} --sticky-key 1-sync-0 --name liked --value 1"
    yield command(place, "Feedback, 1 at a time", *line.split())


def watches(place, size):
    place.client.create_version(SUBJECT, {}, live=True)
    with place.stubs() as api:
        streams = [api.WatchLive(subjects=[SUBJECT]) for _ in range(size)]
        assert {next(stream).version.number for stream in streams} == {1}

        def push():
            place.client.create_version(SUBJECT, in_app.BOOTSTRAP, live=True)
            return sum(next(stream).version.number == 2 for stream in streams)

        yield step("Apps told of a new live version", STUBS, size, push)
