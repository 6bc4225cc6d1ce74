from dataclasses import asdict
from typing import Annotated

import typer

from evalplane.cli import exit_codes, options
from evalplane.cli.attending import Attending
from evalplane.cli.commands.propose import Hold
from evalplane.cli.discovery import connect
from evalplane.cli.proposals import awaiting
from evalplane.cli.proposals.awaiting import Awaiting
from evalplane.cli.records import print_json, record
from evalplane.cli.report import amount, sentence
from evalplane.cli.tables import counted
from evalplane.cli.terminal import say, say_wrapped, tell
from evalplane.client import Client
from evalplane.review import Budget, Ending, Review, review, submit
from evalplane.review.reviewing import PATIENCE_SECONDS, REUSE_SECONDS
from evalplane.review.rules import Rules
from evalplane.v1.proposals_pb2 import Proposal

_HEADLINES = {
    Ending.NOTHING_TO_FIX: "Nothing to fix",
    Ending.NO_HELP: "No round helped, so nothing was proposed",
}


def command(
    subject: options.Subject,
    model: Annotated[str, typer.Option(metavar="NAME", help="The model that writes the change.")],
    base_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="OpenAI-compatible. Default: OPENAI_BASE_URL."),
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the policy's, else the newest.")
    ] = None,
    trials: Annotated[
        int, typer.Option(min=1, max=100, metavar="K", help="Runs of a version on each dev item.")
    ] = 1,
    max_rounds: Annotated[
        int, typer.Option(min=1, metavar="N", help="Changes to try.")
    ] = Budget.rounds,
    max_model_calls: Annotated[
        int, typer.Option(min=1, metavar="N", help="Unusable replies count.")
    ] = Budget.model_calls,
    max_runs: Annotated[int, typer.Option(min=1, metavar="N", help="On dev items.")] = Budget.runs,
    max_cost: Annotated[
        float, typer.Option(metavar="USD", help="Of those runs, as they report it.")
    ] = Budget.cost_usd,
    fresh: Annotated[bool, typer.Option("--fresh", help="Reuse no earlier experiment.")] = False,
    patience: Annotated[
        str, typer.Option(metavar="DURATION", help="Give up when no worker claims for this long.")
    ] = f"{PATIENCE_SECONDS}s",
    functions: Annotated[
        list[str] | None,
        typer.Option(
            "--function", metavar="KIND:NAME", help="One more that a workflow may call. Repeatable."
        ),
    ] = None,
    hold: Hold = False,
    wait: options.Wait = False,
    timeout: options.WaitTimeout = None,
    worker: options.Worker = None,
    grade: options.Grade = None,
    concurrency: options.Concurrency = None,
    pool: Annotated[
        str | None, typer.Option(metavar="NAME", help="The workers that do the dev runs.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Have a model fix the live version's failures, and propose its change if that helps.

    It exits 3 if no round helped. After waiting, it exits as `propose` does.
    """
    on_dev = Attending(worker, grade, concurrency, pool)
    how = Awaiting(worker, grade, concurrency, None, wait, timeout, None, as_json)
    budget = Budget(max_rounds, max_model_calls, max_runs, max_cost)
    patience_seconds = options.seconds(patience, "--patience")
    with connect() as plane:
        on_dev.check_reachable(plane)

        def look_for_change(pool: str | None) -> Review:
            return review(
                plane,
                subject,
                model=model,
                base_url=base_url,
                budget=budget,
                dataset=dataset,
                trials=trials,
                pool=pool,
                reuse=0 if fresh else REUSE_SECONDS,
                patience=patience_seconds,
                functions=functions or (),
                propose=False,
                on_note=lambda note: tell(sentence(note)),
            )

        found = on_dev.attend(plane, subject, look_for_change, lambda _: None, lambda _: None)
        if found.ending == Ending.HELPED:
            _propose(plane, found, how, hold=hold)
            return
    _print(found, as_json=as_json)
    if found.ending == Ending.NO_HELP:
        raise typer.Exit(exit_codes.REJECTED)


def _propose(plane: Client, found: Review, how: Awaiting, *, hold: bool) -> None:
    if Rules.read(plane.get_policy(found.subject).effective_toml).pool:
        how = how.without_worker()  # only the policy's pool may serve a proposal

    def start(pool: str | None) -> Proposal:
        return submit(plane, found, hold=hold, pool=pool)

    proposal = awaiting.stay_with(plane, found.subject, start, how) if how.waits else start(None)
    found.proposal = proposal
    _print(found, as_json=how.as_json)
    if not how.as_json:
        say()
        awaiting.show(plane, proposal, how)
    if how.waits:
        awaiting.check_wait_is_over(proposal, how)
        awaiting.exit_by_state(proposal)


def _print(found: Review, *, as_json: bool) -> None:
    if as_json:
        print_json(asdict(found) | {"proposal": found.proposal and record(found.proposal)})
        return
    for number, tried in enumerate(found.rounds, 1):
        verdict = "helped" if tried.helped else "did not help"
        say_wrapped(f"Round {number} {verdict}: {tried.suggestion.title}")
        say_wrapped(f"Experiment {tried.experiment_id}: {tried.result}.", "  ")
    spent = found.spent
    tokens = f" ({counted(spent.model_tokens, 'token')})" if spent.model_tokens else ""
    cost = f" (${amount(spent.cost_usd, '0.000001')})" if spent.cost_usd else ""
    say_wrapped(
        f"The reviewer read {counted(len(found.failures), 'failure')}, and spent "
        f"{counted(spent.model_calls, 'model call')}{tokens} "
        f"and {counted(spent.runs, 'run')}{cost}."
    )
    if found.ending in _HEADLINES:
        say_wrapped(sentence(f"{_HEADLINES[found.ending]}: {found.reason}"))
