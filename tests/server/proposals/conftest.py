import itertools
import json

import pytest

from evalplane.v1 import proposals_pb2 as pb
from evalplane_server.experiments import lifecycle
from evalplane_server.leases import rules
from evalplane_server.proposals import decider
from evalplane_server.trials import lifecycle as trials
from tests.support.raw import SUBJECT, item, result


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr(lifecycle, "new_seed", itertools.count(1).__next__)
    monkeypatch.setattr(trials, "new_salt", map(str.encode, map(str, itertools.count())).__next__)
    monkeypatch.setattr(decider, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(rules.random, "uniform", lambda low, high: 0)


class Desk:
    """A subject whose versions get a ticket right when their `skill` is above its difficulty."""

    def __init__(self, api):
        self.api = api
        api.CreateVersion(subject=SUBJECT, content_json='{"skill":40,"tools":["a"]}', live=True)
        self.worker = api.worker()

    def dataset(self, items=200, split="SPLIT_HOLDOUT", name="cases", start=0):
        self.api.import_items([item(n, split=split) for n in range(start, start + items)], name)

    def policy(self, toml):
        self.api.SetPolicy(subject=SUBJECT, toml=toml)

    def submit(self, changes, by=None, **fields):
        fields = {"subject": SUBJECT, "changes_json": json.dumps(changes), "title": "t"} | fields
        return (by or self.api).SubmitProposal(**fields).proposal

    def content(self, run):
        return next(
            json.loads(v.content_json) for v in self.worker.versions if v.id == run.version_id
        )

    def is_right(self, run):
        return self.content(run)["skill"] > int(run.item.input_json) * 37 % 100

    def answer(self, run, **fields):
        return result(run, self.is_right(run), **fields)

    def is_candidate(self, run):
        return not run.version_id.endswith("@1")

    def decide(self, changes, outcome=None, **fields):
        proposal = self.submit(changes, **fields)
        self.given = self.worker.finish(outcome or self.answer)
        return self.api.verdict(proposal)

    def live(self):
        return json.loads(self.api.GetVersion(subject=SUBJECT).version.content_json)

    @staticmethod
    def state(proposal):
        return pb.ProposalState.Name(proposal.state).removeprefix("PROPOSAL_STATE_")

    @staticmethod
    def gates(proposal):
        words = {
            name: pb.GateOutcome.Name(value)
            for name, value in ((g.name, g.outcome) for g in proposal.gates)
        }
        return {name: word.removeprefix("GATE_OUTCOME_") for name, word in words.items()}


@pytest.fixture
def desk(api):
    return Desk(api)
