from concurrent.futures import ThreadPoolExecutor

from tests.support.raw import SUBJECT, refused


def test_version_can_be_named_as_a_person_would(api):
    for n in (1, 2, 3):
        api.CreateVersion(subject=SUBJECT, content_json=f'{{"z": {n}, "a": 2.0}}', live=n == 2)

    for name in ("2", "v2", "V2", "live", "", f"{SUBJECT}@2"):
        version = api.GetVersion(subject=SUBJECT, version=name).version
        assert (version.id, version.live) == (f"{SUBJECT}@2", True)
        assert version.content_json == '{"z": 2, "a": 2.0}'
    assert api.GetVersion(subject=SUBJECT, version="latest").version.number == 3


def test_bad_names_are_refused_with_the_cause(api):
    api.CreateVersion(subject=SUBJECT, content_json="{}")
    for status, saying, fields in [
        ("NOT_FOUND", "no version 9; its latest is 1", {"version": "9"}),
        ("NOT_FOUND", "has no live version", {}),
        ("INVALID_ARGUMENT", f"is not one of {SUBJECT}", {"version": "harness:other@1"}),
        ("INVALID_ARGUMENT", "names no version", {"version": "9" * 30}),
        ("INVALID_ARGUMENT", "write harness:NAME", {"subject": "desk\0"}),
        ("NOT_FOUND", 'no subject "harness:other"', {"subject": "harness:other"}),
    ]:
        with refused(status, saying):
            api.GetVersion(**{"subject": SUBJECT} | fields)
    assert api.ListVersions(subject=SUBJECT, page_token=str(2**40)).versions
    with refused("INVALID_ARGUMENT", "the version is not JSON"):
        api.CreateVersion(subject=SUBJECT, content_json="{")


def test_concurrent_versions_get_consecutive_numbers_and_one_is_live(api):
    def create(_):
        return api.CreateVersion(subject=SUBJECT, content_json="{}", live=True).version.number

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(create, range(8))) == list(range(1, 9))
    assert sum(version.live for version in api.ListVersions(subject=SUBJECT).versions) == 1


def test_concurrent_retries_of_one_request_make_one_version(api):
    def create(_):
        return api.CreateVersion(subject=SUBJECT, content_json="{}", request_id="r").version.number

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(create, range(8))) == {1}


def test_only_an_approver_changes_what_is_live_and_that_is_audited(api):
    proposer, approver, app = map(api.as_role, ("proposer", "approver", "app"))
    for _ in range(2):
        proposer.CreateVersion(subject=SUBJECT, content_json="{}")
    with refused("PERMISSION_DENIED", "approver"):
        proposer.CreateVersion(subject=SUBJECT, content_json="{}", live=True)

    approver.SetLiveVersion(subject=SUBJECT, version="1", reason="tried by hand")

    event = approver.ListAuditEvents().events[0]
    assert (event.action, event.target) == ("version.set_live", f"{SUBJECT}@1")
    assert app.GetVersion(subject=SUBJECT).version.number == 1
    with refused("PERMISSION_DENIED", "not live"):
        app.GetVersion(subject=SUBJECT, version="2")
