import pytest
from sqlalchemy import select

from evalplane.errors import PermissionDenied
from evalplane_server.access import Caller, Role
from evalplane_server.access.callers import check_rule
from evalplane_server.db import metadata
from tests.support.raw import SUBJECT, refused


def test_wrong_key_is_refused(api):
    with refused("UNAUTHENTICATED", "does not know this key"):
        api.with_key("ep_wrong").GetProject()
    with refused("UNAUTHENTICATED", "no key"):
        api.with_key("").GetProject()


def test_no_secret_is_stored(api, backstage):
    secrets = [
        api.endpoint.api_key,
        api.CreateKey(roles=["ROLE_APP"], request_id="k").secret,
        api.CreateProject(name="other", request_id="p").secret,
    ]
    stored = repr([backstage.rows(select(table)) for table in metadata.tables.values()])
    assert not [secret for secret in secrets if secret in stored]


def test_repeated_request_makes_one_key_whose_latest_secret_works(api):
    first, second = (api.CreateKey(roles=["ROLE_APP"], request_id="k") for _ in range(2))
    assert api.with_key(second.secret).GetProject().key.id == first.key.id
    assert len(api.ListKeys().keys) == 2


def test_key_may_hold_several_roles(api):
    api.experiment(1)
    both = api.with_key(api.CreateKey(roles=["ROLE_WORKER", "ROLE_PROPOSER"]).secret)
    assert both.ListDatasets().datasets
    both.worker().vanish()
    with refused("PERMISSION_DENIED", "needs the role admin; this one has worker, proposer"):
        both.ListKeys()


def test_revoking_a_key_ends_its_open_streams(api):
    experiment = api.experiment(1)
    created = api.CreateKey(roles=["ROLE_WORKER", "ROLE_PROPOSER"])
    holder = api.with_key(created.secret)
    worker, watch = holder.worker(), holder.WatchExperiment(id=experiment.id)
    next(watch)

    api.RevokeKey(id=created.key.id)

    assert worker.ending()[0] == "UNAUTHENTICATED"
    with refused("UNAUTHENTICATED", "revoked"):
        list(watch)
    with refused("UNAUTHENTICATED", "revoked"):
        holder.GetProject()
    worker.vanish()


def test_last_admin_key_cannot_be_revoked(api):
    with refused("FAILED_PRECONDITION", "last admin key"):
        api.RevokeKey(id=api.GetProject().key.id)


def test_method_without_an_access_rule_is_denied_even_to_an_admin():
    with pytest.raises(PermissionDenied, match="no access rule"):
        check_rule(lambda request, caller: None, "Leak", Caller(1, 1, "a", frozenset([Role.ADMIN])))


def test_nothing_crosses_between_projects(api):
    experiment = api.experiment(1, baseline="1")
    other = api.with_key(api.CreateProject(name="other").secret)

    for name in ("GetExperiment", "GetReport", "ListRuns", "ListRegressions", "CancelExperiment"):
        with refused("NOT_FOUND"):
            getattr(other, name)(id=experiment.id)
    with refused("NOT_FOUND"):
        other.RevokeKey(id=api.GetProject().key.id)
    with refused("NOT_FOUND"):
        other.items(unseal=True)
    with refused("NOT_FOUND"):
        other.GetVersion(subject=SUBJECT, version="1")
    with refused("PERMISSION_DENIED"):
        other.CreateProject(name="third")
    assert not other.ListExperiments().experiments
    assert other.experiment(2).items == 2
