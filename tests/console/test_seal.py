"""The canary of the API's seal, looked for at every address of the console, by every role."""

import itertools
import logging
import re
from urllib.parse import urlencode

import pytest

from evalplane_server.console import application, guards
from tests.console.reader import links_of
from tests.server.access.test_seal import CANARY, PARTS, plant
from tests.support.raw import SUBJECT, item

# The least role that each address serves. An address that is missing here fails the test.
LEAST_ROLE = {
    "anyone": "GET /static/{name} | GET /sign-in | POST /sign-in",
    "proposer": """GET / | GET /{path} | GET /proposals | GET /proposals/{proposal_id}
        | POST /proposals/{proposal_id}/{verb} | GET /experiments
        | GET /experiments/{experiment_id} | GET /experiments/{experiment_id}/runs.csv
        | POST /experiments/{experiment_id}/cancel | POST /experiments/{experiment_id}/resume
        | GET /experiments/{experiment_id}/runs/{number}
        | GET /experiments/{experiment_id}/runs/{number}/run.json
        | POST /experiments/{experiment_id}/runs/{number}/add | GET /traces
        | GET /traces/{trace_id} | GET /traces/{trace_id}/spans/{span_id}
        | POST /traces/{trace_id}/add | GET /subjects | GET /subjects/{name}
        | GET /versions/{name}@{number} | GET /versions/{name}@{number}.json | GET /datasets
        | GET /datasets/{name} | GET /workers | POST /sign-out""",
    "approver": "GET /audit",
    "admin": "POST /unseal",
}
ADDRESSES = {role: re.split(r"\s+\| ", addresses) for role, addresses in LEAST_ROLE.items()}
ROUTES = [
    f"{'POST' if 'POST' in route.methods else 'GET'} {route.path_format}"
    for route in application(None, None).routes
]
QUERIES = {
    "/experiments/{experiment_id}": [
        *({"show": tab} for tab in ("items", "runs", "failed", "invalid")),
        {"score": "typo"},
    ],
    "/datasets/{name}": [{"split": "holdout"}],
    "/traces": [{"source": "experiment"}, {"subject": SUBJECT}],
}


@pytest.fixture
def values(api):
    """For each parameter that a path can have."""
    ids = plant(api)
    api.import_items([item("open")], "open", "harness:other")
    return {
        "experiment_id": ids["id"],
        "proposal_id": range(1, 7),
        "trace_id": ids["trace_id"],
        "span_id": [n.to_bytes(8).hex() for n in (1, 2, 3)],
        "number": [0, 1],
        "name": [SUBJECT, "cases"],
        "verb": ["resume", "withdraw"],
        "path": ["nothing"],
    }


def sweep(reader, values, unseal=""):
    """The addresses that let the reader in, and all that their answers said."""
    let_in, said = set(), []

    def paths(route):
        method, path = route.split()
        names = re.findall(r"{(\w+)}", path)
        for chosen in itertools.product(*(values[name] for name in names)):
            for query in [{}, *QUERIES.get(path, ())]:
                query = urlencode(query | {"unseal": unseal})
                yield method, f"{path.format(**dict(zip(names, chosen, strict=True)))}?{query}"

    # Reads go first, to meet the data as it was planted, and again to see what forms copied.
    reads = [route for route in ROUTES if route.startswith("GET")]
    forms = sorted(set(ROUTES) - {*reads, "POST /sign-out"})
    for route in [*reads, *forms, "GET /datasets/{name}", "POST /sign-out"]:
        if route == "POST /sign-out":
            said.append(reader.get("/datasets/open").text)
        for method, path in paths(route):
            answer = reader.get(path) if method == "GET" else reader.send_form(path, dataset="open")
            assert answer.status_code < 500, path
            said += [answer.text, str(answer.headers)]
            is_turned_away = (
                "not signed in" in answer.text
                or re.search(r"To (call|unseal) [\w ]+, a key needs the role", answer.text)
                or (method == "GET" and answer.status_code == 303)
            )
            if not is_turned_away:
                let_in.add(route)
    return let_in, "\n".join(said)


def test_every_address_has_a_least_role():
    assert sorted(ROUTES) == sorted(itertools.chain(*ADDRESSES.values()))


@pytest.mark.parametrize("role", ["app", "worker", "proposer", "approver", "admin"])
def test_no_page_shows_the_holdout_or_admits_the_wrong_role(console, api, values, caplog, role):
    caplog.set_level(logging.DEBUG, "evalplane")
    caplog.set_level(logging.DEBUG, "evalplane_server")
    reader = console.stranger()
    reader.sign_in(key=api.as_role(role).endpoint.api_key)

    let_in, said = sweep(reader, values)

    assert CANARY not in said + caplog.text
    ranks = list(ADDRESSES)
    held = ranks[: ranks.index(role if role in ranks else "anyone") + 1]
    assert let_in == {address for rank in held for address in ADDRESSES[rank]}
    assert not [e for e in api.ListAuditEvents(page_size=1000).events if "unseal" in e.action]


def test_ticket_that_an_approver_makes_for_itself_unseals_nothing(console, api, values):
    reader = console.reader(api.as_role("approver"))

    _, said = sweep(reader, values, guards.unseal_ticket(reader.session))

    assert said.count("To unseal a holdout, a key needs the role admin") > 1
    assert CANARY not in said


def test_another_projects_admin_reaches_nothing(console, api, values):
    reader = console.reader(api.with_key(api.CreateProject(name="other").secret))

    _, said = sweep(reader, values, guards.unseal_ticket(reader.session))

    assert CANARY not in said
    assert "1 trial" not in said


def test_admin_who_unseals_sees_every_part_is_audited_and_copies_nothing(api, admin, values):
    ticket = admin.send_form("/unseal", back="/").headers["location"].partition("=")[2]

    _, said = sweep(admin, values, ticket)

    assert [part for part in PARTS if f"{CANARY}-{part}" not in said] == []
    events = api.ListAuditEvents(page_size=1000).events
    assert {event.detail for event in events if event.action == "holdout.unseal"} >= {
        "listed items",
        "listed runs",
        "exported runs",
        "listed regressions",
        "read the trace",
    }
    assert len(api.items("open")) == 1


def test_unsealing_takes_this_sessions_own_fresh_ticket(console, api, admin, monkeypatch):
    api.import_items([item(CANARY, split="SPLIT_HOLDOUT")])
    holdout = "/datasets/cases?split=holdout"
    unsealed = admin.send_form("/unseal", back=holdout).headers["location"]

    assert CANARY in (page := admin.read(unsealed))
    assert holdout in links_of(page)  # to seal it again
    assert CANARY not in admin.read(f"{holdout}&unseal=true")
    assert CANARY not in console.reader().read(unsealed)
    monkeypatch.setattr(guards, "UNSEALED_SECONDS", -1)
    assert CANARY not in admin.read(admin.send_form("/unseal", back=holdout).headers["location"])
