import pytest

import evalplane
from evalplane.errors import InvalidInput

SUBJECT = "harness:sums"
RATING = f"{SUBJECT} --sticky-key ann --name liked"


@pytest.fixture
def session(sums):
    sums.set_live_version(SUBJECT, 1)
    sums.resolve(SUBJECT, sticky_key="ann")
    return sums


def test_feedback_is_sent_revised_listed_and_retracted(cli, session):
    assert cli(f"feedback send {RATING} --value 1 --json").json["version_id"] == f"{SUBJECT}@1"
    cli(f"feedback send {RATING} --value 0 --comment 'Too slow'")

    assert [each["value"] for each in cli(f"feedback list {SUBJECT} --json").json] == [0]
    assert "Too slow" in cli(f"feedback list {SUBJECT} --at-most 0").out
    assert cli(f"feedback retract {RATING}").code == 0
    assert cli(f"feedback list {SUBJECT} --json").json == []


def test_bad_feedback_is_refused_by_name(cli, session):
    assert "bob" in cli(f"feedback send {SUBJECT} --sticky-key bob --name liked --value 1").error
    assert "liked" in cli(f"feedback send {RATING} --value 2").error
    assert cli(f"feedback send {SUBJECT} --name liked --value 1").code == 2
    with pytest.raises(InvalidInput, match='"liked" must be a bool or a number'):
        session.feedback(SUBJECT, sticky_key="ann", name="liked", value="1")
    with pytest.raises(InvalidInput, match="not both"):
        session.feedback(SUBJECT, sticky_key="ann", trace_id="ab" * 16, name="liked", value=1)


@pytest.mark.parametrize("key", [0, "long " * 100, "two\nlines"], ids=["zero", "long", "lines"])
def test_feedback_takes_any_key_that_resolve_takes(session, key):
    session.resolve(SUBJECT, sticky_key=key)

    session.feedback(SUBJECT, sticky_key=key, name="liked", value=1)

    assert [each.value for each in session.list_feedback(SUBJECT, sticky_key=key)] == [1]


async def test_trace_can_be_rated_as_soon_as_it_has_ended(session):
    async with evalplane.AsyncClient() as app:
        with app.harness_tracer("sums") as traced:
            trace_id = f"{traced.span.get_span_context().trace_id:032x}"
        await app.feedback(SUBJECT, trace_id=trace_id, name="liked", value=True)

        assert [(f.trace_id, f.value) async for f in app.list_feedback(SUBJECT)] == [(trace_id, 1)]


def test_run_neither_gives_nor_retracts_feedback(session):
    session.feedback(SUBJECT, sticky_key="ann", name="liked", value=1)

    def meddle(run):
        session.feedback(SUBJECT, sticky_key="ann", name="other", value=0)
        session.retract_feedback(SUBJECT, sticky_key="ann", name="liked")

    experiment = session.create_experiment(SUBJECT, dataset="sums", candidate=1)
    with session.eval_worker(subjects=[SUBJECT], run=meddle):
        session.wait_for_experiment(experiment.id, timeout=60)

    assert session.get_report(experiment.id).report.candidate.failed == 0
    assert [each.name for each in session.list_feedback(SUBJECT)] == ["liked"]
