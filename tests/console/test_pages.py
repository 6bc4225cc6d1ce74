import csv
import io
import json

from evalplane.v1.runs_pb2 import Score
from tests.console.reader import buttons_of, fields_of, links_of, serving, words_of
from tests.support.raw import SUBJECT, failure, item, result
from tests.support.spans import TRACE, export, of, send, span

EMPTY = {
    "/": "evalplane dataset import",
    "/proposals": "evalplane propose",
    "/experiments": "evalplane experiment run",
    "/traces": "harness_tracer",
    "/subjects": "evalplane version create",
    "/datasets": "evalplane dataset import",
    "/workers": "evalplane worker",
}


def decide(reader, proposal, verb, **form):
    path = f"/proposals/{proposal.id}"
    return reader.send_form(f"{path}/{verb}", **fields_of(reader.read(path)) | form)


def test_empty_page_shows_the_command_that_fills_it(admin):
    for path, command in EMPTY.items():
        assert command in words_of(admin.read(path))


def test_every_link_leads_to_a_page(tmp_path, database_url):
    with serving(tmp_path, database_url) as console:
        api, reader = console.api, console.reader()
        for subject in (SUBJECT, "workflow:désk/re.funds"):
            dataset = subject[-4:]
            api.experiment(2, subject=subject, dataset=dataset, baseline="1", trials=2)
            api.SetLiveVersion(subject=subject, version="1")
            api.SubmitProposal(subject=subject, changes_json='{"n":1}', title="t", hold=True)
        spans = export(span(1, **of(SUBJECT, "1"))).SerializeToString()
        worker = api.worker()
        worker.complete(
            *(result(r, r.claim.run % 2, spans_otlp=spans) for r in worker.claim_now(8))
        )
        send(api, span(1, **of(SUBJECT, "1"), **{"session.id": "a&b c"}))

        seen, ahead = set(), ["/"]
        while ahead:
            if (path := ahead.pop()) not in seen:
                seen.add(path)
                ahead += links_of(reader.read(path))

    assert {"/versions/workflow:désk/re.funds@2", f"/traces/{TRACE.hex()}"} <= seen


def test_bad_address_is_told_why(api, admin):
    api.experiment(1)
    for path, status, saying in [
        ("/experiments/7", 404, "no experiment 7"),
        (f"/experiments/{'9' * 30}", 404, "no such page"),
        (f"/experiments/1/runs/{'9' * 18}", 404, "no finished run"),
        (f"/versions/{SUBJECT}@{'9' * 18}", 400, "version"),
        ("/experiments/1?show=runs&page=x", 400, "is not one that this list gave"),
        ("/proposals?state=%00", 400, "must be one of"),
        ("/subjects/%ff%00", 400, "subject"),
        ("/traces/nonsense", 400, "32 hex digits"),
    ]:
        answer = admin.get(path)
        assert (answer.status_code, saying in words_of(answer.text)) == (status, True), path


def test_inbox_says_what_waits_for_whom_and_why(console, api, waiting):
    approver, proposer = (
        words_of(console.reader(api.as_role(role)).read("/")) for role in ("approver", "proposer")
    )
    assert "Waits for you waiting Raise the skill" in approver
    assert "the policy has a person review each proposal" in approver
    assert "Waits for someone else waiting Raise the skill" in proposer


def test_proposal_shows_its_diff_gates_looks_and_savings(admin, waiting):
    page = admin.read(f"/proposals/{waiting.id}")
    words = words_of(page)

    assert "skill - 40 + 90" in words
    assert all(gate.sentence[1:] in words for gate in waiting.gates)
    assert page.count("<circle") == 2 * len(waiting.evidence.looks) > 0
    assert f"Runs saved {waiting.evidence.saved_runs}" in words


def test_proposal_shows_its_trials_progress(api, admin, desk):
    desk.policy('evidence = ["trial"]\n[trial]\noutcome = "resolved"\nshare = 0.5')
    proposal, app = desk.submit({"skill": 90}), api.as_role("app")
    for key in "abc":
        app.Resolve(subject=SUBJECT, sticky_key=key)

    assert "Sessions 3 of at most 10,000" in words_of(admin.read(f"/proposals/{proposal.id}"))
    decide(admin, proposal, "stop-trial")
    assert desk.state(api.GetProposal(id=proposal.id).proposal) == "WAITING"


def test_buttons_are_shown_only_to_who_may_press_them(console, api, desk, waiting):
    approver, proposer = (console.reader(api.as_role(role)) for role in ("approver", "proposer"))
    path = f"/proposals/{waiting.id}"

    assert buttons_of(approver.read(path)) == {"approve", "reject", "withdraw"}
    assert buttons_of(proposer.read(path)) == set()
    assert proposer.send_form(f"{path}/approve").status_code == 403
    assert desk.live()["skill"] == 40
    holdout = "/datasets/cases?split=holdout"
    assert "The holdout has 200 items" in words_of(approver.read(holdout))
    assert (buttons_of(approver.read(holdout)), buttons_of(console.reader().read(holdout))) == (
        set(),
        {"unseal"},
    )


def test_rejection_approval_and_rollback_are_audited_with_their_reasons(admin, desk, waiting):
    decide(admin, waiting, "reject", reason="not this week")
    decide(admin, waiting, "approve", reason="on second thoughts")
    assert desk.live()["skill"] == 90
    decide(admin, waiting, "rollback", reason="customers wrote in")
    assert desk.live()["skill"] == 40

    for path in (f"/proposals/{waiting.id}", f"/subjects/{SUBJECT}"):
        words = words_of(admin.read(path))
        assert all(why in words for why in ("not this week", "second thoughts", "customers wrote"))


def test_approval_of_a_proposal_that_has_since_changed_is_refused(api, admin, desk, waiting):
    form = fields_of(admin.read(f"/proposals/{waiting.id}"))
    api.CreateVersion(subject=SUBJECT, content_json='{"skill":40,"tools":["b"]}', live=True)
    api.PromoteProposal(id=waiting.id)  # which merges it onto that version at once

    answer = admin.send_form(f"/proposals/{waiting.id}/approve", **form, reason="fine")

    assert "has changed since you read it" in answer.text
    assert desk.live()["skill"] == 40


def test_approval_that_promised_a_hold_is_refused_once_the_hold_is_lifted(api, admin, desk):
    proposal = desk.submit({"skill": 90}, hold=True)
    page = admin.read(f"/proposals/{proposal.id}")
    assert "goes live only when it is promoted" in page
    api.PromoteProposal(id=proposal.id)

    admin.send_form(f"/proposals/{proposal.id}/approve", **fields_of(page), reason="fine")

    assert desk.live()["skill"] == 40


def test_approval_that_is_clicked_twice_is_not_said_to_have_done_nothing(admin, waiting):
    form = fields_of(admin.read(f"/proposals/{waiting.id}"))
    answers = [admin.send_form(f"/proposals/{waiting.id}/approve", **form) for _ in range(2)]
    assert [answer.status_code for answer in answers] == [303, 303]


def test_bias_of_an_early_stop_is_told_beside_the_difference(admin, waiting):
    assert waiting.evidence.stopped_early
    assert "biased away from 0" in admin.read(f"/proposals/{waiting.id}").partition('id="looks"')[0]


def test_versions_scores_say_how_many_items_each_is_of(admin, waiting):
    look = waiting.evidence.looks[-1]
    words = words_of(admin.read(f"/subjects/{SUBJECT}"))
    assert f"{look.candidate:.4f} {look.items} items" in words


def test_regrade_that_has_not_begun_shows_the_command_that_grades(api, admin):
    experiment = api.experiment(2)
    api.worker().finish()
    regrade = api.RegradeExperiment(id=api.settled(experiment).id).experiment

    runs = words_of("<main>" + admin.read(f"/experiments/{regrade.id}").partition('id="items"')[2])

    assert f"evalplane experiment resume {regrade.id} --grade" in runs
    assert "evalplane worker" not in runs


def test_regrade_is_named_as_one_and_does_not_pass_for_a_change_in_the_agent(api, admin):
    experiment = api.experiment(2)
    api.worker().finish(lambda run: result(run, 0.25))
    regrade = api.RegradeExperiment(id=api.settled(experiment).id).experiment
    api.worker("grader", regrades=True).finish(lambda run: result(run, 0.75))
    api.settled(regrade)

    subject = admin.read(f"/subjects/{SUBJECT}")
    assert ("0.2500" in subject, "0.7500" in subject) == (True, False)
    assert f"regrades #{experiment.id}" in admin.read("/experiments")


def test_admin_can_unseal_from_the_refusal_of_a_sealed_run(console, api, admin, waiting):
    path = f"/experiments/{waiting.evidence.experiment_id}/runs/0"
    assert buttons_of(console.reader(api.as_role("approver")).get(path).text) == set()
    refusal = admin.get(path)
    assert (refusal.status_code, buttons_of(refusal.text)) == (403, {"unseal"})

    unsealed = admin.send_form("/unseal", **fields_of(refusal.text))

    assert "Run 0" in admin.read(unsealed.headers["location"])


def test_experiment_that_compared_nothing_does_not_clear_the_candidate(api, admin):
    experiment = api.experiment(2, baseline="1")
    api.worker().finish(lambda run: failure(run, "GRADER", "it broke", final=True))
    assert "No item has a score in both arms" in admin.read(f"/experiments/{experiment.id}")


def test_experiment_shows_regressions_first_with_the_words_that_differ(api, admin):
    experiment = api.experiment(12, baseline="1")

    def outcome(run):
        is_wrong = run.item.input_json == "7" and run.version_id.endswith("@2")
        said = f"the parcel comes on {'Friday' if is_wrong else 'Monday'}"
        return result(run, not is_wrong, output_json=json.dumps(said))

    api.worker().finish(outcome)
    page = admin.read(f"/experiments/{experiment.id}")

    assert page.count("<article") == 1
    assert "<del>Monday</del>" in page
    assert "<ins>Friday</ins>" in page
    assert "0 wins, 1 loss, 11 ties" in words_of(page)


def test_failed_and_invalid_runs_show_their_errors_and_can_be_resumed(api, admin):
    experiment, kinds = api.experiment(2), iter(["AGENT", "GRADER"])
    api.worker().finish(lambda run: failure(run, kind := next(kinds), f"{kind} broke", final=True))
    path = f"/experiments/{experiment.id}"

    failed, invalid = (admin.read(f"{path}?show={tab}") for tab in ("failed", "invalid"))
    assert ("AGENT broke" in failed, "GRADER broke" in failed) == (True, False)
    assert "GRADER broke" in invalid
    admin.send_form(f"{path}/resume")
    assert api.GetExperiment(id=experiment.id).experiment.finished_runs == 1


def test_experiment_that_nobody_claims_says_so(api, admin):
    experiment = api.experiment(1)
    for path in ("/", f"/experiments/{experiment.id}"):
        assert f"evalplane worker MODULE:FUNCTION --subject {SUBJECT}" in words_of(admin.read(path))


def test_export_holds_every_run(api, admin):
    experiment = api.experiment(1001)
    api.worker().finish(lambda run: result(run, output_json='"=1+1"'))

    rows = list(csv.DictReader(io.StringIO(admin.read(f"/experiments/{experiment.id}/runs.csv"))))

    assert (len(rows), rows[-1]["output"], rows[-1]["score:correct"]) == (1001, "'=1+1", "1.0")


def test_run_shows_its_attempts_checks_conversation_and_spans(api, admin):
    experiment = api.experiment(1)
    chat = {"gen_ai.input.messages": json.dumps([{"role": "user", "content": "Where is it?"}])}
    spans = export(span(1, name="turn"), span(2, name="ask the model", parent=1, **chat))
    check = Score(name="adds up", value=0, comment="the total was 7")
    api.worker().finish(
        lambda run: (
            failure(run, "INFRASTRUCTURE", "no route to the model")
            if run.claim.attempt == 1
            else result(run, scores=[check], spans_otlp=spans.SerializeToString())
        )
    )

    words = words_of(admin.read(f"/experiments/{experiment.id}/runs/0"))

    assert "1 infrastructure w no route to the model" in words
    assert "adds up 0 the total was 7" in words
    assert "user Where is it?" in words
    assert "ask the model 1 s" in words


def test_run_and_trace_can_be_added_to_a_dataset(api, admin):
    experiment = api.experiment(1)
    api.worker().finish()
    api.CreateDataset(name="kept", subject=SUBJECT)
    send(api, span(1, **of(SUBJECT), **{"evalplane.input": '"Where is it?"'}))
    add_trace = f"/traces/{TRACE.hex()}/add"

    admin.send_form(f"/experiments/{experiment.id}/runs/0/add", dataset="kept", expected="007")
    assert admin.send_form(add_trace, dataset="kept", expected="{", is_json="on").status_code == 400
    admin.send_form(add_trace, dataset="kept", expected="[1.10]", is_json="on")

    assert [(one.input_json, one.expected_json) for one in api.items("kept")] == [
        ("0", '"007"'),
        ('"Where is it?"', "[1.10]"),
    ]


def test_subject_shows_what_is_live_its_scores_and_only_its_own_history(api, admin, waiting):
    api.import_items([item(1)], "elsewhere", "harness:other")

    words = words_of(admin.read(f"/subjects/{SUBJECT}"))

    assert "v1 is live" in words
    assert f"v2 Raise the skill {waiting.evidence.looks[-1].candidate:.4f}" in words
    assert "dataset cases" in words
    assert "elsewhere" not in words


def test_workers_page_says_what_each_holds(api, admin):
    experiment = api.experiment(5)
    api.worker("busy").claim_now(3)
    api.worker("idle")
    stranger = api.with_key(api.CreateProject(name="other").secret)
    stranger.experiment(1)
    (namesake := stranger.worker("idle")).claim_now()

    words = words_of(admin.read("/workers"))
    namesake.vanish()

    assert f"busy default {SUBJECT} 3 runs of experiment {experiment.id}" in words
    assert f"idle default {SUBJECT} nothing" in words
