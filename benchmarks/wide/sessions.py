"""New sticky keys in a live trial, and feedback on them, one call after another."""

import contextlib

from benchmarks import plane
from benchmarks.in_app import BOOTSTRAP, TRIAL
from benchmarks.plane import SUBJECT
from benchmarks.wide import lists
from benchmarks.wide.case import async_step, step
from evalplane.v1.proposals_pb2 import TRIAL_STATE_RUNNING
from tests.support.raw import Api

RATING = {"name": "resolved", "value": 1}


def keys_and_feedback(place, size):
    client = place.client
    client.resolve(SUBJECT, bootstrap=BOOTSTRAP)
    client.set_policy(SUBJECT, TRIAL)
    proposal = client.propose(SUBJECT, changes={"model": "large"}, title="Larger")
    next(p for p in client.watch_proposal(proposal.id) if p.trial.state == TRIAL_STATE_RUNNING)

    def keys(interface):
        return [f"{interface}-{number}" for number in range(size)]

    def through_each(what, sdk, stubs):
        yield step(f"{what}, sync SDK", size, plane.count, (sdk(client, k) for k in keys("sync")))

        async def awaiting(other):
            calls = (await sdk(other, key) for key in keys("async"))
            return await async_step(f"{what}, async SDK", size, calls)

        yield place.with_async_client(awaiting)
        yield step(f"{what}, stubs", size, plane.count, map(stubs, keys("stubs")))

    with contextlib.closing(Api(client.endpoint)) as api:
        yield from through_each(
            "New sticky keys",
            lambda sdk, key: sdk.resolve(SUBJECT, sticky_key=key),
            lambda key: api.Resolve(subject=SUBJECT, sticky_key=key),
        )
        assert client.get_proposal(proposal.id).trial.assigned_sessions == 3 * size
        yield from through_each(
            "Feedback",
            lambda sdk, key: sdk.feedback(SUBJECT, sticky_key=key, **RATING),
            lambda key: api.SendFeedback(target={"subject": SUBJECT, "sticky_key": key}, **RATING),
        )
    line = f"feedback send {SUBJECT} --sticky-key sync-0 --name liked --value 1"
    yield step("Feedback, CLI", 1, lambda: len([plane.command(client, *line.split())]))
    yield from lists.read(
        place, "feedback", 3 * size + 1, f"feedback list {SUBJECT}", subject=SUBJECT
    )
