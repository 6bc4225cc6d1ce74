"""Arguments and options that several commands share."""

import re
from enum import StrEnum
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
Grade = Annotated[
    str | None,
    typer.Option(metavar="MODULE:FUNCTION", help="Turns (output, expected) into scores."),
]
Concurrency = Annotated[
    int | None,
    typer.Option(min=1, max=limits.CREDIT, metavar="N", help="Runs that the worker holds at once."),
]
