from dataclasses import asdict
from typing import Annotated

import typer

from evalplane.cli import exit_codes, options
from evalplane.cli.records import print_json
from evalplane.cli.terminal import say, say_wrapped
from evalplane.conformance.checking import Outcome, check
from evalplane.conformance.scenarios import SCENARIOS
from evalplane.free_text import quoted


def command(
    worker: Annotated[
        list[str], typer.Argument(metavar="COMMAND", help="Starts the worker. Put -- before it.")
    ],
    scenarios: Annotated[
        list[str] | None,
        typer.Option("--scenario", metavar="NAME", help="Play only this one. Repeatable."),
    ] = None,
    patience: Annotated[
        str, typer.Option(metavar="DURATION", help="How long the worker may take over a step.")
    ] = "20s",
    as_json: options.Json = False,
) -> None:
    """Put a worker through the lease protocol, and say what it gets wrong.

    The worker serves harness:conformance with 2 slots, at EVALPLANE_ADDRESS with
    EVALPLANE_API_KEY. A run's input has `wait`, `fail`, `text` and `repeat`. It waits that many
    seconds or until it is aborted, throws `fail` unless that is empty, and outputs
    {"text": the text repeated, "version": the version's content}.
    """
    names = scenarios or list(SCENARIOS)
    for name in names:
        if name not in SCENARIOS:
            problem = f"there is no {quoted(name)}; the scenarios are {', '.join(SCENARIOS)}"
            raise typer.BadParameter(problem, param_hint="--scenario")
    outcomes = []
    for outcome in check(worker, names, options.seconds(patience, "--patience")):
        outcomes.append(outcome)
        if not as_json:
            _show(outcome)
    passed = sum(outcome.mistake is None for outcome in outcomes)
    untried = names[len(outcomes) :]
    if as_json:
        played = list(map(asdict, outcomes))
        print_json({"passed": passed == len(names), "scenarios": played, "untried": untried})
    else:
        rest = " The rest were not tried, for want of a valid Hello." if untried else ""
        say()
        say(f"{passed} of {len(names)} passed.{rest}")
    if passed < len(names):
        raise typer.Exit(exit_codes.REJECTED)


def _show(outcome: Outcome) -> None:
    label = f"{'FAIL' if outcome.mistake else 'ok':6}{outcome.scenario:18}"
    say_wrapped(outcome.mistake or SCENARIOS[outcome.scenario].__doc__ or "", label)
    for line in outcome.printed:
        say(f"      | {line}")
