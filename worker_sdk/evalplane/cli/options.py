"""Arguments and options that several commands share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from evalplane import limits
from evalplane.free_text import quoted

LARGEST_ID = 2**63 - 1

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3_600, "d": 86_400, "": 1}


class Split(StrEnum):
    dev = "dev"
    holdout = "holdout"


def seconds(duration: str, option: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)(ms|[smhd]|)", duration.strip())
    if not match:
        raise typer.BadParameter(
            f"{quoted(duration)} is no duration, such as 500ms, 30s, 10m or 2h", param_hint=option
        )
    return float(match[1]) * _UNIT_SECONDS[match[2]]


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
