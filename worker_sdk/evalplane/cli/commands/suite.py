import json
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from evalplane import embedding
from evalplane.cli import exit_codes, options
from evalplane.cli.discovery import connect
from evalplane.cli.records import print_json
from evalplane.cli.suites.choosing import AgentChoice, choose_tasks, digest
from evalplane.cli.suites.experiment import run_experiment
from evalplane.cli.suites.outputs import Outputs
from evalplane.cli.suites.results import Plan, Results, read_results
from evalplane.cli.suites.shards import Shard, pool
from evalplane.cli.tables import Row, counted, print_outcome, print_table
from evalplane.cli.terminal import say, tell
from evalplane.cli.user_code import running_user_code
from evalplane.suites.agents import KNOWN_CODE
from evalplane.suites.conversation import Ending, converse, time_limit
from evalplane.suites.datasets import import_tasks
from evalplane.suites.sandbox import Sandbox, SandboxUnavailable
from evalplane.suites.sessions.session import Setting
from evalplane.suites.trials import SCORE, RunFunction

verbs = typer.Typer()

# Besides the agent's time and the checks', for copying files and starting processes.
_SPARE_SECONDS = 120


class Tier(StrEnum):
    required = "required"
    frontier = "frontier"


Directory = Annotated[Path, typer.Argument(metavar="DIR", help="A folder of task files.")]
Agent = Annotated[
    str,
    typer.Option(
        "--agent",
        metavar="AGENT",
        help="harness, 'command:PROGRAM ARGUMENTS', MODULE:CLASS, reference or flawed.",
    ),
]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="The content's model.")]
Content = Annotated[
    str | None, typer.Option(metavar="FILE", help="The agent's version, as JSON; - is stdin.")
]
MaxSteps = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="The harness's model calls per prompt. Default: 30."),
]
ContinueWith = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="The agent's command for later prompts.")
]
AllowEnv = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="A variable for the command. Repeatable.")
]
AllowPath = Annotated[
    list[Path] | None, typer.Option(metavar="PATH", help="The command may read it. Repeatable.")
]
Timeout = Annotated[str, typer.Option(metavar="DURATION", help="The agent's time in one trial.")]
SandboxCommand = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Isolate with this, in place of bubblewrap.")
]
Unsafe = Annotated[
    bool, typer.Option("--unsafe-no-sandbox", help="Run agents' code with all your access.")
]
Compare = Annotated[str | None, typer.Option(metavar="FILE", help="An earlier JSON report.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the JSON report.")]
Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Write JUnit XML.")]


@verbs.command()
def run(
    directory: Directory,
    agent: Agent,
    model: Model = None,
    content: Content = None,
    max_steps: MaxSteps = None,
    continue_with: ContinueWith = None,
    allow_env: AllowEnv = None,
    allow_path: AllowPath = None,
    timeout: Timeout = "10m",
    sandbox_command: SandboxCommand = None,
    unsafe: Unsafe = False,
    trials: Annotated[int, typer.Option(min=1, max=100, metavar="K", help="Of each task.")] = 1,
    tier: Annotated[Tier | None, typer.Option(help="Only this tier's tasks.")] = None,
    task: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this task. Repeatable.")
    ] = None,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Only this share of tasks.")] = "1/1",
    concurrency: Annotated[
        int, typer.Option(min=1, max=1000, metavar="N", help="Trials at once.")
    ] = 2,
    subject: Annotated[
        str | None,
        typer.Option("--subject", metavar="SUBJECT", help="Keep the runs on your server, here."),
    ] = None,
    compare: Compare = None,
    out: Out = None,
    markdown: options.MarkdownFile = None,
    junit: Junit = None,
    as_json: options.Json = False,
) -> None:
    """Have an agent build each task's app, and check it.

    Exits with 3 when a required task falls short, and 4 when one has no valid trial.
    """
    share, seconds = Shard.parse(shard), options.seconds(timeout, "--timeout")
    choice = AgentChoice(
        agent, model, content, max_steps, continue_with, allow_env or (), allow_path or ()
    )
    outputs = Outputs(out, markdown, junit, as_json)
    outputs.check([compare, content])
    _require_statistics()
    earlier = read_results(compare) if compare else None
    chosen = choose_tasks(directory, tier, task or ())
    start_session, version = choice.load(chosen)
    sandbox = _sandbox(sandbox_command, unsafe)
    digests = {each.name: digest(each) for each in chosen}
    plan = Plan(directory.resolve().name, digests, agent, version, trials, share.count)
    checks_seconds = max(sum(check.timeout for check in each.checks) for each in chosen)
    measured = run_experiment(
        plan,
        share.of(chosen),
        RunFunction(chosen, start_session, sandbox=sandbox, timeout=seconds),
        subject=subject,
        concurrency=concurrency,
        run_seconds=seconds + checks_seconds + _SPARE_SECONDS,
    )
    outputs.deliver(Results(plan, [share.number], measured), earlier)


@verbs.command()
def report(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Each shard's --out.")],
    compare: Compare = None,
    out: Out = None,
    markdown: options.MarkdownFile = None,
    junit: Junit = None,
    as_json: options.Json = False,
) -> None:
    """Pool the JSON reports of a run's shards into one report, and exit as `run` does."""
    outputs = Outputs(out, markdown, junit, as_json)
    outputs.check([*files, compare])
    _require_statistics()
    pooled = pool([(file, read_results(file)) for file in files])
    outputs.deliver(pooled, read_results(compare) if compare else None)


@verbs.command()
def prompt(
    text: Annotated[str, typer.Argument(metavar="TEXT")],
    agent: Agent,
    workspace: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: a new temporary folder.")
    ] = None,
    model: Model = None,
    content: Content = None,
    max_steps: MaxSteps = None,
    continue_with: ContinueWith = None,
    allow_env: AllowEnv = None,
    allow_path: AllowPath = None,
    timeout: Timeout = "10m",
    sandbox_command: SandboxCommand = None,
    unsafe: Unsafe = False,
    as_json: options.Json = False,
) -> None:
    """Give an agent one prompt, and keep its workspace. Nothing is checked."""
    if agent in KNOWN_CODE:
        raise typer.BadParameter("known code answers no prompt", param_hint="--agent")
    seconds = options.seconds(timeout, "--timeout")
    start_session, version = AgentChoice(
        agent, model, content, max_steps, continue_with, allow_env or (), allow_path or ()
    ).load([])
    sandbox = _sandbox(sandbox_command, unsafe)
    workspace = (workspace or Path(tempfile.mkdtemp(prefix="evalplane-workspace-"))).resolve()
    workspace.mkdir(parents=True, exist_ok=True)
    tell(f"The workspace is {workspace}.")
    with running_user_code(), time_limit(seconds) as signal:
        conversation = converse(start_session, Setting(workspace, version, sandbox, signal), [text])
    if as_json:
        print_json({"workspace": str(workspace), **conversation.record()})
    else:
        for line in conversation.last_reply.splitlines():
            say(line)
    if conversation.ending is not Ending.FINISHED:
        tell(f"error: {conversation.error_line or f'the agent is {conversation.ending}'}")
        raise typer.Exit(exit_codes.ERROR)


@verbs.command("list")
def list_tasks(directory: Directory, as_json: options.Json = False) -> None:
    """List a suite's tasks."""
    rows: list[Row] = [
        {
            "task": task.name,
            "tier": task.tier,
            "prompts": len(task.prompts),
            "checks": len(task.checks),
            **{kind: len(task.solutions(kind)) for kind in KNOWN_CODE},
        }
        for task in choose_tasks(directory)
    ]
    if as_json:
        print(json.dumps(rows))
    else:
        print_table(rows)


@verbs.command("import")
def import_suite(
    directory: Directory,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The dataset's.")],
    subject: Annotated[str, typer.Option("--subject", metavar="SUBJECT")],
    holdout: Annotated[bool, typer.Option("--holdout", help="Seal the tasks' results.")] = False,
    as_json: options.Json = False,
) -> None:
    """Make a suite a subject's dataset, so that it gates proposals. Repeat it after edits."""
    tasks = choose_tasks(directory)
    with connect() as plane:
        dataset = import_tasks(plane, tasks, dataset=name, subject=subject, holdout=holdout)
    required = sum(task.tier == Tier.required for task in tasks)
    line = f'Dataset "{name}" has {counted(len(tasks), "task")}, {required} required.'
    print_outcome(dataset, line, as_json=as_json)
    tell(f'Each check is a score too, so the policy needs experiment.score = "{SCORE}".')


def _sandbox(command: str | None, unsafe: bool) -> Sandbox:
    if command and unsafe:
        raise typer.BadParameter("--sandbox-command cannot go with --unsafe-no-sandbox")
    sandbox = Sandbox(command, unsafe)
    try:
        sandbox.require()
    except SandboxUnavailable as error:
        raise SandboxUnavailable(f"{error} (--sandbox-command, --unsafe-no-sandbox)") from None
    if unsafe:
        tell("There is no sandbox: agents' code can reach all that you can, the checks included.")
    return sandbox


def _require_statistics() -> None:
    """Without the server extra, fail before any trial is paid for."""
    _ = embedding.stats
