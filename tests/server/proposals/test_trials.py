"""Live trials and watches, through a real server, with time moved on in its database."""

import itertools
from types import SimpleNamespace

import pytest
from sqlalchemy import select, text

from evalplane.v1 import proposals_pb2 as pb
from evalplane_server.proposals import decider
from evalplane_server.trials import lifecycle, sessions
from evalplane_server.trials.tables import feedback, trial_sessions
from tests.support.raw import SUBJECT, refused
from tests.support.spans import of, send, span

GOOD = {"skill": 90}
RULES = '[trial]\noutcome = "resolved"\nshare = 0.5\n'
TRIAL_ONLY = f'evidence = ["trial"]\n{RULES}'
WINDOW = 1801


class Users:
    def __init__(self, api, backstage):
        self._app, self._backstage, self._api = api.as_role("app"), backstage, api
        self._numbers = itertools.count()

    def version(self, key):
        return self._app.Resolve(subject=SUBJECT, sticky_key=key).version.number

    def rate(self, key, value):
        target = {"subject": SUBJECT, "sticky_key": key}
        self._app.SendFeedback(target=target, name="resolved", value=value)

    def come(self, count, happy_on=None):
        """Return each new session's version. Those on `happy_on` say so; others are silent."""
        versions = {
            key: self.version(key) for key in (f"u{next(self._numbers)}" for _ in range(count))
        }
        for key, version in versions.items():
            if version == happy_on:
                self.rate(key, 1)
        return versions

    def close_windows(self):
        self._backstage.age_trials(WINDOW)

    def judged(self, proposal, count):
        """The trial, once this many sessions are judged."""
        self.close_windows()
        for update in self._api.WatchProposal(id=proposal.id):
            trial = update.proposal.trial
            if trial.candidate.sessions + trial.baseline.sessions == count:
                return trial
        raise AssertionError("the trial ended")


@pytest.fixture
def users(api, desk, backstage):
    desk.policy(TRIAL_ONLY)
    return Users(api, backstage)


def test_better_candidate_is_promoted_and_no_session_changes_version(api, desk, users):
    before = users.come(1)
    proposal = desk.submit(GOOD)
    versions = before | users.come(60, happy_on=2)
    assert api.Resolve(subject=SUBJECT).version.number == 1
    assert api.as_role("proposer").Resolve(subject=SUBJECT, sticky_key="p").version.number == 1
    running = api.GetProposal(id=proposal.id).proposal.trial
    assert (running.assigned_sessions, running.candidate.sessions) == (60, 0)

    users.close_windows()

    decided = api.verdict(proposal)
    assert (desk.state(decided), desk.live()["skill"]) == ("PROMOTED", 90)
    assert desk.gates(decided) == dict.fromkeys(
        ["live trial", "trial errors", "trial split"], "PASSED"
    )
    assert decided.trial.evidence_of_gain >= decided.trial.threshold == 20
    assert {key: users.version(key) for key in versions} == versions
    assert set(users.come(5).values()) == {2}


def test_harmful_candidate_is_rejected_and_its_sessions_move_back(api, desk, users):
    proposal = desk.submit(GOOD)
    versions = users.come(60, happy_on=1)
    watch = api.WatchLive(subjects=[SUBJECT])
    epoch = next(watch).epoch

    users.close_windows()

    assert '"resolved" is worse: 0.000 over' in api.verdict(proposal).reason
    assert desk.state(api.verdict(proposal)) == "REJECTED"
    assert next(watch).epoch == epoch + 1
    assert {users.version(key) for key in versions} == {1}
    watch.cancel()


def test_errors_in_production_traces_reject_a_candidate(api, desk, users):
    proposal = desk.submit(GOOD)
    for key, version in users.come(60).items():
        trace_id = key.encode().ljust(16)
        named = {"session.id": key, **of(SUBJECT, version)}
        send(api, span(1, trace_id), span(2, trace_id, parent=1, failed=version == 2, **named))

    users.close_windows()

    assert api.verdict(proposal).reason.startswith("trial errors: errors rose: 1.000 over")


def test_outcome_is_the_latest_feedback_in_its_window_or_else_the_default(api, desk, users):
    desk.policy(f"{TRIAL_ONLY}default = 0.25")
    proposal = desk.submit(GOOD)
    revised, retracted, late, by_trace = users.come(4)
    for key, value in [(revised, 0), (revised, 1), (revised, 1), (retracted, 1)]:
        users.rate(key, value)
    api.RetractFeedback(target={"subject": SUBJECT, "sticky_key": retracted}, name="resolved")
    api.SendFeedback(target={"subject": SUBJECT, "sticky_key": retracted}, name="other", value=1)
    send(api, span(1, b"t" * 16, **{"session.id": by_trace}))
    api.SendFeedback(
        target={"subject": SUBJECT, "trace_id": (b"t" * 16).hex()}, name="resolved", value=0.5
    )
    users.close_windows()
    users.rate(late, 1)

    trial = users.judged(proposal, 4)

    assert sum(arm.sessions * arm.outcome for arm in (trial.candidate, trial.baseline)) == 2
    assert len(api.ListFeedback(subject=SUBJECT, name="resolved").feedback) == 3


def test_trial_that_runs_out_waits_returns_its_traffic_and_lets_the_next_start(api, desk, users):
    desk.policy(f"{TRIAL_ONLY}sessions = 10")
    first, second = desk.submit(GOOD), desk.submit({"skill": 80})
    assert (first.trial.state, second.trial.state) == (
        pb.TRIAL_STATE_RUNNING,
        pb.TRIAL_STATE_QUEUED,
    )
    versions = users.come(20)
    assert (set(versions.values()), set(list(versions.values())[10:])) == ({1, 2}, {1})

    users.close_windows()

    assert "not shown to be better" in api.verdict(first).reason
    next(
        u
        for u in api.WatchProposal(id=second.id)
        if u.proposal.trial.state == pb.TRIAL_STATE_RUNNING
    )
    assert {users.version(key) for key in versions} == {1}
    assert set(users.come(10).values()) == {1, 3}


def test_trial_without_traffic_runs_out_in_time(api, desk, users, backstage):
    proposal = desk.submit(GOOD)
    backstage.age_trials(7 * 86_400 + 1)
    assert desk.state(api.verdict(proposal)) == "WAITING"


def test_broken_split_never_promotes(api, desk, users, monkeypatch):
    monkeypatch.setattr(sessions, "is_on_candidate", lambda *_: True)
    proposal = desk.submit(GOOD)
    users.come(80)
    users.close_windows()
    assert "the split is broken" in api.verdict(proposal).reason


def test_person_stops_a_trial_and_only_an_approver_starts_another(api, desk, users):
    submitter = api.as_role("proposer")
    proposal = desk.submit(GOOD, by=submitter)
    versions = users.come(10)

    stopped = submitter.StopTrial(id=proposal.id, reason="looks odd").proposal

    assert (desk.state(stopped), stopped.trial.state) == ("WAITING", pb.TRIAL_STATE_ENDED)
    assert {users.version(key) for key in versions} == {1}
    with refused("PERMISSION_DENIED", "another trial"):
        submitter.ResumeProposal(id=proposal.id)
    assert api.ResumeProposal(id=proposal.id).proposal.trial.state == pb.TRIAL_STATE_RUNNING


def test_trial_follows_a_passed_experiment_at_a_gentler_level(api, desk, users):
    desk.dataset()
    desk.policy(f'evidence = ["experiment", "trial"]\n{RULES}')
    assert not desk.decide({"skill": 5}).HasField("trial")
    proposal = desk.submit(GOOD)
    assert (proposal.evidence.alpha, set(users.come(10).values())) == (0.05 / 2, {1})

    desk.worker.finish(desk.answer)
    users.come(60, happy_on=3)
    users.close_windows()

    assert desk.state(api.verdict(proposal)) == "PROMOTED"


def test_no_user_meets_a_protected_change_or_a_held_one(api, desk, users):
    desk.policy(f'protected = ["tools"]\n{TRIAL_ONLY}')
    protected, held = desk.submit({"tools": []}), desk.submit(GOOD, hold=True)
    assert (desk.state(protected), desk.state(held)) == ("WAITING", "HELD")
    assert set(users.come(10).values()) == {1}

    assert desk.state(api.PromoteProposal(id=held.id).proposal) == "GATHERING"

    assert set(users.come(10).values()) == {1, 3}


def test_version_made_live_by_hand_takes_every_session_and_restarts_the_trial(api, desk, users):
    proposal = desk.submit(GOOD)
    versions = users.come(10)

    api.CreateVersion(subject=SUBJECT, content_json='{"skill":40,"tools":["b"]}', live=True)

    assert {users.version(key) for key in versions} == {3}
    next(u for u in api.WatchProposal(id=proposal.id) if u.proposal.base_version_id.endswith("@3"))
    assert set(users.come(10).values()) == {3, 4}


def test_stopped_change_meets_no_user_again_until_an_approver_says_so(api, desk, users):
    submitter = api.as_role("proposer")
    stopped = api.StopTrial(id=desk.submit(GOOD, by=submitter).id).proposal
    api.CreateVersion(subject=SUBJECT, content_json='{"skill":40,"tools":["b"]}', live=True)

    rebased = api.PromoteProposal(id=stopped.id).proposal
    assert (desk.state(rebased), rebased.base_version_id) == ("WAITING", f"{SUBJECT}@3")
    submitter.WithdrawProposal(id=stopped.id)
    again = desk.submit(GOOD, by=submitter)

    assert "an earlier one did not pass" in again.reason
    assert set(users.come(10).values()) == {3}
    assert api.ResumeProposal(id=again.id).proposal.trial.state == pb.TRIAL_STATE_RUNNING


def test_hold_that_comes_during_a_trial_takes_its_users_back(desk, users):
    desk.submit(GOOD)
    versions = users.come(10)
    assert desk.state(desk.submit(GOOD, hold=True)) == "HELD"
    assert {users.version(key) for key in versions} | set(users.come(10).values()) == {1}


def test_passed_trial_that_awaits_review_cannot_be_run_again(api, desk, users):
    desk.policy(f'autonomy = "review"\n{TRIAL_ONLY}')
    proposal = desk.submit(GOOD)
    users.come(60, happy_on=2)
    users.close_windows()
    assert desk.state(api.verdict(proposal)) == "WAITING"
    with refused("FAILED_PRECONDITION", "only waits for approval"):
        api.ResumeProposal(id=proposal.id)


def test_candidate_made_live_by_hand_keeps_its_sessions_through_the_next_promotion(
    api, desk, users
):
    proposal = desk.submit(GOOD)
    on_candidate = [key for key, version in users.come(10).items() if version == 2]
    api.SetLiveVersion(subject=SUBJECT, version="2")
    assert desk.state(api.verdict(proposal)) == "ALREADY_LIVE"

    api.ApproveProposal(id=desk.submit({"skill": 95}).id, reason="hurry")

    assert {users.version(key) for key in on_candidate} == {2}


def test_trial_on_an_outdated_base_ends_before_the_next_starts(api, desk, users, monkeypatch):
    monkeypatch.setattr(decider, "_open_work", lambda tx: ((), (), ()))
    desk.submit(GOOD)
    api.CreateVersion(subject=SUBJECT, content_json='{"skill":40}', live=True)
    desk.submit({"tone": "kind"})

    states = [proposal.trial.state for proposal in api.ListProposals().proposals]
    assert states.count(pb.TRIAL_STATE_RUNNING) == 1


@pytest.mark.parametrize("database_url", [None])
def test_judging_a_session_reads_only_its_own_traces_and_feedback(desk, backstage):
    subject = SimpleNamespace(name=SUBJECT, project_id=1)
    errors = select(trial_sessions.c.position, lifecycle.has_error(subject, 60))
    said = select(feedback).filter_by(subject_id=1, sticky_key="k", name="resolved")

    def plan(tx, query):
        sql = query.compile(tx.connection, compile_kwargs={"literal_binds": True})
        return " ".join(row.detail for row in tx.all(text(f"EXPLAIN QUERY PLAN {sql}")))

    assert "(session=?)" in backstage.write(plan, errors)
    assert "trace=?" in backstage.write(plan, errors)
    assert "sticky_key=?" in backstage.write(plan, said)


@pytest.fixture
def watched(api, desk, users):
    desk.policy(f"{TRIAL_ONLY}[watch]\nshare = 0.4")
    return api.ApproveProposal(id=desk.submit(GOOD).id, reason="hurry").proposal


def test_watch_rolls_back_a_promotion_that_hurts(api, desk, users, watched):
    versions = users.come(80, happy_on=1)
    live = api.WatchLive(subjects=[SUBJECT])
    assert (set(versions.values()), next(live).version.number) == ({1, 2}, 2)

    users.close_windows()

    assert next(live).version.number == 1
    rolled_back = api.GetProposal(id=watched.id).proposal
    assert (desk.state(rolled_back), rolled_back.decided_by) == ("ROLLED_BACK", "the gates")
    assert {users.version(key) for key in versions} == {1}
    live.cancel()


def test_new_trial_ends_the_watch(api, desk, users, watched):
    assert watched.watch.state == pb.TRIAL_STATE_RUNNING
    desk.submit({"skill": 95})
    assert api.GetProposal(id=watched.id).proposal.watch.reason == "a new trial began"
    assert set(users.come(10).values()) == {2, 3}
