"""Arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from evalplane import durations, json_text, limits
from evalplane.errors import InvalidInput

LARGEST_ID = 2**63 - 1


class Split(StrEnum):
    dev = "dev"
    holdout = "holdout"


def seconds(duration: str, option: str) -> float:
    try:
        return durations.seconds(duration)
    except InvalidInput as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on stdout.")]
Limit = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Show at most N. Default: 50, or all with --json."),
]
Unseal = Annotated[
    bool, typer.Option("--unseal", help="Show the holdout too. For admins; audited.")
]
Subject = Annotated[str, typer.Argument(metavar="SUBJECT", help="Such as harness:support-desk.")]
SubjectFilter = Annotated[
    str | None, typer.Option("--subject", metavar="SUBJECT", help="Only this subject's.")
]
Id = Annotated[int, typer.Argument(metavar="ID", min=1, max=LARGEST_ID)]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="For the audit log.")]
Worker = Annotated[
    str | None,
    typer.Option(metavar="MODULE:FUNCTION", help="Do the runs here, in a private pool."),
]
Pool = Annotated[str | None, typer.Option(metavar="NAME", help="The workers that may serve it.")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for the verdict. --worker does too.")]
WaitTimeout = Annotated[
    str | None,
    typer.Option("--timeout", metavar="DURATION", help="Wait this long at most, such as 30m."),
]
MarkdownFile = Annotated[
    Path | None,
    typer.Option("--markdown", metavar="FILE", help="Write a summary for a pull request."),
]
Changes = Annotated[
    str | None, typer.Option(metavar="FILE", help="A JSON merge patch on the base; - is stdin.")
]
Candidate = Annotated[
    str | None, typer.Option(metavar="FILE", help="The whole new content, as JSON; - is stdin.")
]
Grade = Annotated[
    str | None,
    typer.Option(metavar="MODULE:FUNCTION", help="Turns (output, expected) into scores."),
]
Concurrency = Annotated[
    int | None,
    typer.Option(min=1, max=limits.CREDIT, metavar="N", help="Runs that the worker holds at once."),
]


def text_or_json(field: str, text: str | None, json: str | None) -> dict[str, Any]:
    if text is not None and json is not None:
        raise typer.BadParameter(f"give --{field} or --{field}-json, not both")
    if json is not None:
        return {field: json_text.load(json, f"--{field}-json")}
    return {} if text is None else {field: text}
