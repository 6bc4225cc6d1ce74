from collections.abc import Callable

from evalplane.cli import options
from evalplane.cli.progress import progress_bar
from evalplane.cli.records import print_json, record
from evalplane.cli.report import print_report
from evalplane.cli.tables import counted
from evalplane.cli.terminal import say, say_wrapped, tell
from evalplane.demo.scenario import play
from evalplane.errors import EvalplaneError


def command(as_json: options.Json = False) -> None:
    """Compare two versions of a small agent, and kill a worker midway. Needs no model or key."""
    narrate: Callable[[str], None] = tell if as_json else say_wrapped
    with progress_bar("Running", "runs") as advance:
        outcome = play(narrate, advance)
    counts = outcome.counts
    if as_json:
        print_json(record(outcome.answer) | {"demo": vars(counts)})
    else:
        say()
        print_report(outcome.answer.experiment, outcome.answer.report)
        say()
        say_wrapped(
            f"{counted(counts.taken_over, 'run')} that the killed worker held went to the other. "
            f"Of {counts.planned:,} runs, {counts.with_one_result:,} have exactly one result."
        )
    if counts.with_one_result != counts.planned:
        raise EvalplaneError("the demo lost or repeated a run, which is a fault in evalplane")
