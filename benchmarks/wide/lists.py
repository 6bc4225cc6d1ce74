"""Every list, read to its end through each interface."""

import contextlib
import json

import evalplane
from benchmarks import plane, workload
from benchmarks.plane import SUBJECT
from benchmarks.wide.case import async_step, step
from tests.support.raw import Api


def paged(call, fields):
    """How many elements all pages hold."""
    page, count = call(**fields), 0
    (field,) = (field.name for field in page.DESCRIPTOR.fields if field.message_type)
    while True:
        count += len(getattr(page, field))
        if not (token := getattr(page, "next_page_token", "")):
            return count
        page = call(**fields, page_token=token)


def read(place, noun, count, command_line, **fields):
    """`fields` are the request's. The SDK takes an `id` by position, and the rest by name."""
    client, what = place.client, f"List {noun.replace('_', ' ')}"

    def elements(sdk):
        method = getattr(sdk, f"list_{noun}")
        return method(fields["id"]) if "id" in fields else method(**fields)

    def printed():
        return len(json.loads(plane.command(client, *command_line.split(), "--json")))

    yield step(f"{what}, sync SDK", count, lambda: plane.count(elements(client)))
    yield place.with_async_client(
        lambda other: async_step(f"{what}, async SDK", count, elements(other))
    )
    with contextlib.closing(Api(client.endpoint)) as api:
        api.GetProject()  # connects
        call = getattr(api, f"List{noun.title().replace('_', '')}")
        yield step(f"{what}, stubs", count, paged, call, fields)
    if command_line:
        yield step(f"{what}, CLI", count, printed)


def of_records(place, size):
    """The lists of what is made one call at a time."""
    client = place.client
    client.create_version(SUBJECT, {}, live=True)
    client.set_policy(SUBJECT, 'autonomy = "review"')

    def propose(number):
        proposal = client.propose(SUBJECT, changes={"number": number}, title="Another")
        client.withdraw_proposal(proposal.id)

    def make(noun, one):
        return step(f"Create {noun}, sync SDK", size, plane.count, map(one, range(size)))

    yield make("and withdraw proposals", propose)
    yield make("versions", lambda n: client.create_version(SUBJECT, {"draft": n}))
    yield make("datasets", lambda n: plane.upload(client, 1, f"set-{n}"))
    yield make("experiments", lambda n: plane.start(client, f"set-{n}"))
    yield make("agent workflows", lambda n: client.register_workflow("bench", f"flow-{n}", {}))
    yield make("keys", lambda n: client.create_key("app"))
    yield make("prices", lambda n: client.set_price(f"model-{n}", input=1, output=2))

    events = plane.count(client.list_audit_events())
    yield from read(place, "proposals", size, "proposal list")
    yield from read(place, "versions", 2 * size + 1, f"version list {SUBJECT}", subject=SUBJECT)
    yield from read(place, "datasets", size, "dataset list")
    yield from read(place, "experiments", size, "experiment list")
    yield from read(place, "agent_workflows", size, None, harness=SUBJECT)
    yield from read(place, "subjects", size + 1, "subject list")
    yield from read(place, "keys", size + 1, "key list")
    yield from read(place, "prices", size, "price list")
    yield from read(place, "audit_events", events, "audit list")

    few = max(size // 50, 1)
    with contextlib.ExitStack() as stack:
        for _ in range(few):
            stack.enter_context(client.eval_worker(subjects=["workflow:bench/flow-0"], run=id))
        yield from read(place, "workers", few, "worker list")
    # Nothing happens from here on, so nothing is posted.
    for number in range(few):
        client.create_webhook(f"http://{place.http_address}/{number}", insecure=True)
    yield from read(place, "webhooks", few, "webhook list")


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
