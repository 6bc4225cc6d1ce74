"""What is said of a proposal, in a terminal and in Markdown alike."""

from evalplane.cli.proposals import trials
from evalplane.cli.report import amount, figure, interval, sentence
from evalplane.cli.tables import Figure, Row, counted
from evalplane.client.words import word_for
from evalplane.v1 import proposals_pb2 as pb
from evalplane.v1.datasets_pb2 import Split

_STANDINGS = {
    pb.PROPOSAL_STATE_GATHERING: "is gathering evidence",
    pb.PROPOSAL_STATE_WAITING: "waits for a person",
}


def state_word(proposal: pb.Proposal) -> str:
    return word_for(pb.ProposalState.DESCRIPTOR, proposal.state).replace("_", " ")


def outcome_word(gate: pb.Gate) -> str:
    return word_for(pb.GateOutcome.DESCRIPTOR, gate.outcome)


def name(proposal: pb.Proposal) -> str:
    return f"Proposal {proposal.id}" if proposal.id else "Dry run"


def standing(proposal: pb.Proposal) -> str:
    if not proposal.id:
        return "Nothing was stored or spent"
    if trials.is_on_trial(proposal):
        is_queued = proposal.trial.state == pb.TRIAL_STATE_QUEUED
        return f"{name(proposal)} is {'queued for a' if is_queued else 'on'} trial"
    return f"{name(proposal)} {_STANDINGS.get(proposal.state, f'is {state_word(proposal)}')}"


def reason(proposal: pb.Proposal) -> str:
    """Empty when it would only repeat the standing."""
    repeats = proposal.reason in ("", f"it {_STANDINGS.get(proposal.state)}")
    return "" if repeats or trials.is_on_trial(proposal) else sentence(proposal.reason)


def verdict(proposal: pb.Proposal) -> str:
    return f"{standing(proposal)}. {reason(proposal)}".rstrip()


def versions_compared(proposal: pb.Proposal) -> str:
    ids = (proposal.candidate_version_id, proposal.base_version_id)
    return " vs ".join(f"v{id.rpartition('@')[2]}" if id else "new" for id in ids)


def facts(proposal: pb.Proposal) -> dict[str, str]:
    """The evidence and its cost, by heading."""
    evidence = proposal.evidence
    aim = word_for(pb.Aim.DESCRIPTOR, proposal.aim)
    trades = proposal.aim in (pb.AIM_COST, pb.AIM_SPEED) and evidence.items
    found = {
        "subject": f"{proposal.subject} {versions_compared(proposal)}",
        "aim": f"{aim}, at a score no more than {evidence.margin:g} worse" if trades else "",
        "dataset": _dataset(evidence) if evidence.dataset else "",
        "level": _level(evidence) if evidence.alpha else "",
        "forecast": "" if evidence.looks else evidence.forecast,
        "runs": _runs(evidence) if evidence.experiment_id else "",
        "trial": trials.figures(proposal.trial),
        "watch": trials.figures(proposal.watch),
        "spent": _spent(proposal),
        "decided": f"by {proposal.decided_by}" if proposal.decided_by else "",
    }
    return {heading: fact for heading, fact in found.items() if fact}


def look_rows(evidence: pb.Evidence) -> list[Row]:
    return [
        {
            "items": look.items,
            "base": Figure(figure(look.baseline)),
            "candidate": Figure(figure(look.candidate)),
            "difference": Figure(figure(look.difference, sign="+")),
            "95% interval": interval(look),
            "Z": Figure(f"{look.z:z.2f}"),
            "passes at": Figure(f"{look.boundary:.2f}"),
        }
        for look in evidence.looks
    ]


def caveats(proposal: pb.Proposal) -> list[str]:
    is_biased = proposal.evidence.stopped_early and proposal.evidence.looks
    return ["It stopped early, so the difference is biased away from 0."] if is_biased else []


def _dataset(evidence: pb.Evidence) -> str:
    split = word_for(Split.DESCRIPTOR, evidence.split)
    parts = [evidence.dataset, counted(evidence.items, f"{split} item")]
    if evidence.required_items:
        parts.append(f"{evidence.required_items:,} required")
    return ", ".join([*parts, counted(evidence.trials, "trial")])


def _level(evidence: pb.Evidence) -> str:
    use = f", for use {evidence.holdout_use} of this holdout" if evidence.holdout_use else ""
    return f"α = {evidence.alpha:.3g}{use}"


def _runs(evidence: pb.Evidence) -> str:
    used = f"{evidence.finished_runs:,} of {evidence.planned_runs:,} used"
    if evidence.saved_runs:
        used += f", {evidence.saved_runs:,} saved"
        used += f" ({evidence.saved_runs / evidence.planned_runs:.0%})"
    return f"{used}, in experiment {evidence.experiment_id}"


def _spent(proposal: pb.Proposal) -> str:
    parts = []
    if proposal.HasField("spent_usd"):
        parts.append(f"${amount(proposal.spent_usd, '0.000001')}")
    if proposal.spent_runs > proposal.evidence.finished_runs:
        parts.append(f"{counted(proposal.spent_runs, 'attempt')} in all")
    return ", ".join(parts)
