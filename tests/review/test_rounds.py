import json

import pytest

from evalplane import EvalplaneError
from evalplane.errors import InvalidInput
from evalplane.review import Budget
from tests.review.desk import FIX, LIVE, SUBJECT, TOPICS, data_in, suggests
from tests.support.chat_server import Response, calls, fails, says

pytestmark = pytest.mark.usefixtures("serving")

USELESS = {"tone": "kind"}


def test_change_that_helps_is_proposed_with_real_ids_and_the_dev_figures(desk, chat, review):
    def cite_one_real_failure(request):
        real = data_in(request)["failures"][0]["id"]
        return suggests(FIX, addresses=[real, "run:99/99", {}], reason="It knew\n- run:7/7")

    chat.answer = cite_one_real_failure

    found = review(hold=True)

    proposal = desk.get_proposal(found.proposal.id)
    cited = [line for line in proposal.body.splitlines() if line.startswith("- ")]
    assert (found.ending, proposal.title, proposal.hold) == ("helped", "Learn more", True)
    assert cited == [f"- {found.failures[0]}"]
    assert '"correct" moved by +0.75 over 8 dev items' in proposal.body
    assert proposal.candidate_version_id == f"{SUBJECT}@2"
    assert (found.spent.runs, found.spent.model_tokens) == (24, 13)
    assert found.spent.cost_usd == pytest.approx(0.24)


def test_patch_sets_and_removes_nested_fields(desk, chat, review):
    desk.create_version(SUBJECT, LIVE | {"limits": {"a": 1, "b": 2}}, live=True)
    chat.script(suggests(FIX | {"tools": None, "limits": {"a": None, "c": 3}}))

    proposed = desk.get_version(SUBJECT, review().proposal.candidate_version_id)

    assert json.loads(proposed.content_json) == {"knows": TOPICS, "limits": {"b": 2, "c": 3}}


def test_result_of_a_round_that_did_not_help_goes_back_to_the_model(chat, review):
    chat.script(suggests({"knows": []}), suggests(FIX))

    found = review()

    (earlier,) = data_in(chat.requests[1])["earlier"]
    assert [tried.helped for tried in found.rounds] == [False, True]
    assert earlier["changes"] == {"knows": []}
    assert "moved by -0.25" in earlier["result"]
    assert earlier["failures_with_it"]


def test_nothing_is_proposed_when_the_rounds_run_out(desk, chat, review):
    chat.script(suggests(USELESS), suggests({"tone": "curt"}), suggests(FIX))

    found = review(budget=Budget(rounds=2))

    assert (found.ending, len(chat.requests)) == ("no_help", 2)
    assert list(desk.list_proposals()) == []


def test_unusable_replies_are_retried_within_the_budget_and_cost_no_run(desk, chat, review):
    unusable = [
        says(""),
        says("Try harder."),
        says(f"The trace says {json.dumps({'title': 'Quoted', 'changes': FIX})}"),
        says("[" * 100_000),
        says('{"title": "Odd", "changes": {"x": NaN}}'),
        says(json.dumps({"changes": FIX})),
        suggests(FIX, title=" "),
        suggests({}),
        suggests(LIVE),
        suggests("everything"),
        calls(("approve", {})),
        Response(b"<html>"),
    ]
    chat.script(*unusable, suggests(FIX))

    found = review(budget=Budget(model_calls=len(unusable)))

    assert (found.ending, found.rounds, found.spent.runs) == ("no_help", [], 8)
    assert "model calls" in found.reason
    assert len(data_in(chat.requests[-1])["earlier"]) == len(unusable) - 1
    assert list(desk.list_proposals()) == []
    assert len(list(desk.list_versions(SUBJECT))) == 1


def test_candidate_is_not_run_twice_in_one_review(chat, review):
    chat.script(suggests(USELESS), suggests(USELESS | {"tools": LIVE["tools"]}), suggests(FIX))

    found = review(reuse=0)

    assert (found.ending, len(found.rounds), found.spent.runs) == ("helped", 2, 8 + 2 * 16)


def test_later_review_reuses_the_experiments_of_an_earlier_one(chat, review):
    chat.script(suggests(FIX), suggests(FIX))
    first = review(propose=False)

    second = review()

    assert (first.proposal, second.spent.runs) == (None, 0)
    assert second.proposal.id
    assert len(second.failures) == 6


def test_change_that_was_proposed_before_is_not_tried(desk, chat, review):
    desk.reject_proposal(desk.propose(SUBJECT, changes=FIX, title="Mine", pool="idle").id)
    chat.script(suggests(FIX))

    found = review(budget=Budget(model_calls=1))

    assert (found.ending, found.rounds) == ("no_help", [])


def test_failing_endpoint_is_an_error_that_names_it(chat, review):
    chat.script(fails(401, "bad key"))

    with pytest.raises(EvalplaneError, match=f"{chat.base_url} failed.*bad key"):
        review()


def test_no_endpoint_is_assumed_and_no_run_is_spent_without_one(desk, review, monkeypatch):
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setattr("openai.OpenAI", None)  # so that no default can be reached

    with pytest.raises(InvalidInput, match="--base-url"):
        review(base_url=None)

    assert list(desk.list_experiments()) == []
