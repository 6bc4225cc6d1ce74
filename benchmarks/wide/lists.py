"""Every list, read to its end through each interface."""

import contextlib
import functools
import json
import tempfile

import evalplane
from benchmarks import plane, workload
from benchmarks.plane import SUBJECT
from benchmarks.wide.case import CLI, STUBS, SYNC, async_step, calls, command, step


def paged(call, fields):
    """How many elements all pages hold."""
    page, count = call(**fields), 0
    (field,) = (field.name for field in page.DESCRIPTOR.fields if field.message_type)
    while True:
        count += len(getattr(page, field))
        if not (token := getattr(page, "next_page_token", "")):
            return count
        page = call(**fields, page_token=token)


def read(place, noun, count, command_line, what=None, **fields):
    """`fields` are the request's. The SDK takes an `id` by position, and the rest by name."""
    client, what = place.client, what or f"List {noun.replace('_', ' ')}"

    def elements(sdk):
        method = getattr(sdk, f"list_{noun}")
        return method(fields["id"]) if "id" in fields else method(**fields)

    async def awaited(sdk):
        return len([None async for _ in elements(sdk)])

    def printed():
        return len(json.loads(plane.command(client, *command_line.split(), "--json")))

    yield step(what, SYNC, count, lambda: plane.count(elements(client)))
    yield async_step(place, what, count, awaited)
    with place.stubs() as api:
        call = getattr(api, f"List{noun.title().replace('_', '')}")
        yield step(what, STUBS, count, paged, call, fields)
    if command_line:
        yield step(what, CLI, count, printed)


def of_proposals(place, size, earlier=0):
    """So many through each door, each on a subject of its own."""
    client, what = place.client, "Submit proposals"
    client.set_policy(None, 'autonomy = "review"')
    for door in ("sync", "async", "stubs"):
        for number in range(size):
            client.create_version(f"workflow:{door}-{number}", {}, live=True)
    yield from calls(
        place,
        what,
        size,
        lambda sdk, name: sdk.propose(f"workflow:{name}", changes={"a": 1}, title="One"),
        lambda api, name: api.SubmitProposal(
            subject=f"workflow:{name}", changes_json='{"a":1}', title="One"
        ),
    )
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        print('{"a":2}', file=file, flush=True)
        line = "propose workflow:sync-0 --title Two --changes"
        yield command(place, what, *line.split(), file.name)
    yield from read(place, "proposals", earlier + 3 * size + 1, "proposal list")


def of_records(place, size):
    """The lists of what is made one call at a time."""
    client = place.client
    client.create_version(SUBJECT, {}, live=True)
    for one in (
        lambda n: client.create_version(SUBJECT, {"draft": n}),
        lambda n: plane.upload(client, 1, f"set-{n}"),
        lambda n: plane.start(client, f"set-{n}"),
        lambda n: client.register_workflow("bench", f"flow-{n}", {}),
        lambda n: client.create_key("app"),
        lambda n: client.set_price(f"model-{n}", input=1, output=2),
    ):
        what = "Create versions, datasets, experiments, workflows, keys, prices: the slowest"
        yield step(what, SYNC, size, plane.count, map(one, range(size)))

    same = functools.partial(read, place, what="List these, and subjects: the slowest")
    yield from same("versions", size + 1, f"version list {SUBJECT}", subject=SUBJECT)
    yield from same("datasets", size, "dataset list")
    yield from same("experiments", size, "experiment list")
    yield from same("agent_workflows", size, None, harness=SUBJECT)
    yield from same("subjects", size + 1, "subject list")
    yield from same("keys", size + 1, "key list")
    yield from same("prices", size, "price list")
    yield from of_proposals(place, max(size // 3, 1))
    yield from read(place, "audit_events", plane.count(client.list_audit_events()), "audit list")

    few = max(size // 30, 1)
    same = functools.partial(read, place, what="List workers, webhooks: the slower")
    with contextlib.ExitStack() as stack:
        for _ in range(few):
            stack.enter_context(client.eval_worker(subjects=["workflow:bench/flow-0"], run=id))
        yield from same("workers", few, "worker list")
    # Nothing happens from here on, so nothing is posted.
    for number in range(few):
        client.create_webhook(f"http://{place.http_address}/{number}", insecure=True)
    yield from same("webhooks", few, "webhook list")


def of_results(place, size):
    """The lists of an experiment in which every item got worse."""
    client = place.client
    client.create_version(SUBJECT, 1)
    client.create_version(SUBJECT, 0)
    plane.upload(client, size)

    async def run(run):
        return evalplane.Result(workload.answer(run.item.input), scores=run.version.content)

    with plane.worker(client, run):
        id = plane.finish(client, baseline=1).id
    yield from read(place, "items", size, "dataset items bench", dataset="bench")
    yield from read(place, "runs", 2 * size, f"experiment runs {id}", id=id)
    yield from read(place, "regressions", size, f"experiment regressions {id}", id=id)
