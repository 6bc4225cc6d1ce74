"""Where a suite's report goes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import typer

from evalplane.cli.files import check_writable
from evalplane.cli.suites.results import Results
from evalplane.errors import InvalidInput


@dataclass(frozen=True)
class Outputs:
    out: Path | None
    markdown: Path | None
    junit: Path | None
    as_json: bool

    def check(self, inputs: Sequence[str | None]) -> None:
        """Fail before any trial is paid for, and before any input is lost."""
        taken = [Path(file) for file in inputs if file and file != "-"]
        for path in filter(None, (self.out, self.markdown, self.junit)):
            if any(_is_same_file(path, other) for other in taken):
                raise InvalidInput(
                    f"{path} is also an input or another output of this command; name a new file"
                )
            check_writable(path)
            taken.append(path)

    def deliver(self, results: Results, earlier: Results | None) -> NoReturn:
        from evalplane.cli.suites import figures, formats  # slow to import

        report = figures.report_on(results, earlier)
        for path, render in (
            (self.out, formats.as_json),
            (self.markdown, formats.as_markdown),
            (self.junit, formats.as_junit),
        ):
            if path:
                path.write_text(render(report), encoding="utf-8")
        if self.as_json:
            print(formats.as_json(report), end="", flush=True)
        else:
            formats.print_report(report)
        raise typer.Exit(report.exit_code)


def _is_same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()
