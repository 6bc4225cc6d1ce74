import logging
from collections.abc import Callable

from evalplane.cli import options
from evalplane.cli.progress import progress_bar
from evalplane.cli.proposals import wording
from evalplane.cli.records import print_json, record
from evalplane.cli.report import sentence
from evalplane.cli.tables import counted
from evalplane.cli.terminal import say_wrapped, tell
from evalplane.demo import agent
from evalplane.demo.scenario import DATASET, SUBJECT, VICTIM, Counts, Stage, staged
from evalplane.errors import EvalplaneError
from evalplane.v1.experiments_pb2 import GetReportResponse
from evalplane.v1.proposals_pb2 import Proposal

# Takes a paragraph, and the label that it hangs beside.
Narrate = Callable[[str, str], None]

_POINT = "   - "


def command(as_json: options.Json = False) -> None:
    """See a worker killed, a good change go live and a bad one rejected. Needs no model or key."""
    narrate: Narrate = (lambda text, label: tell(label + text)) if as_json else say_wrapped
    narrate(
        "A support desk routes tickets to teams. Its agent is a few keyword rules, kept in its "
        "version: it uses no model and no API key.",
        "",
    )
    # The story tells of the lost worker, so its server need not warn of it.
    logging.getLogger("evalplane_server").setLevel(logging.ERROR)
    with progress_bar("Running", "runs") as advance, staged(advance) as stage:
        _set_the_scene(stage, narrate)
        _begin(narrate, 2, "Try more keywords on the dev tickets, and kill a worker midway.")
        answer, counts = _experiment(stage, narrate)
        _begin(narrate, 3, "Propose those keywords. The sealed holdout decides.")
        good = _proposal(stage, narrate, agent.GOOD_CHANGE, "Know more words")
        _begin(narrate, 4, 'Propose a careless change: "my" and "the" mean a refund.')
        bad = _proposal(stage, narrate, agent.BAD_CHANGE, "Catch more refunds")
        live = stage.plane.get_version(SUBJECT)
    saved = good.evidence.saved_runs + bad.evidence.saved_runs
    planned = good.evidence.planned_runs + bad.evidence.planned_runs
    narrate("", "")
    narrate(
        f"Version {live.number} is live. By stopping at each verdict, "
        f"{saved:,} of {planned:,} runs were saved ({saved / planned:.0%}).",
        "",
    )
    if as_json:
        proposals = [record(good), record(bad)]
        print_json(record(answer) | {"demo": vars(counts), "proposals": proposals})
    if counts.with_one_result != counts.planned:
        raise EvalplaneError("the demo lost or repeated a run, which is a fault in evalplane")


def _begin(narrate: Narrate, number: int, heading: str) -> None:
    narrate("", "")
    narrate(heading, f"{number}. ")


def _set_the_scene(stage: Stage, narrate: Narrate) -> None:
    dataset = stage.plane.get_dataset(DATASET)
    pids = " and ".join(f"{name} (pid {process.pid})" for name, process in stage.workers.items())
    _begin(narrate, 1, f"Start a server on {stage.plane.endpoint.address}, and two workers.")
    narrate(f"{pids} are connected.", _POINT)
    narrate(
        f"It has {dataset.dev_items} dev tickets, and {dataset.holdout_items} in a holdout.", _POINT
    )


def _experiment(stage: Stage, narrate: Narrate) -> tuple[GetReportResponse, Counts]:
    def tell_of_kill(done: int, planned: int) -> None:
        narrate(f"Killed {VICTIM} with SIGKILL, after {done} of {planned} runs.", _POINT)

    answer = stage.experiment_with_a_kill(tell_of_kill)
    counts = stage.count_results(answer.experiment)
    narrate(
        f"{counted(counts.taken_over, 'run')} that the killed worker held went to the other. "
        f"Of {counts.planned:,} runs, {counts.with_one_result:,} have exactly one result.",
        _POINT,
    )
    for comparison in answer.report.comparisons:
        narrate(sentence(comparison.conclusion), _POINT)
    return answer, counts


def _proposal(stage: Stage, narrate: Narrate, changes: object, title: str) -> Proposal:
    proposal = stage.verdict_on(changes, title)
    # A reason that is a gate's sentence is said once.
    for gate in proposal.gates:
        if gate.name == "improvement" and gate.sentence not in proposal.reason:
            narrate(sentence(gate.sentence), _POINT)
    narrate(wording.verdict(proposal), _POINT)
    narrate(f"Runs: {wording.facts(proposal)['runs']}.", _POINT)
    return proposal
