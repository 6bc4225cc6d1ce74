"""`--csv`, and an `--out` that ends in .csv."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from evalplane import batching
from evalplane.cli.following import Following
from evalplane.cli.tables import counted
from evalplane.cli.terminal import tell
from evalplane.client import Client
from evalplane.run_csv import RunCsv
from evalplane.v1 import experiments_pb2 as pb


def write_csv(plane: Client, experiment_id: int, file: BinaryIO, *, unseal: bool) -> int:
    """Return how many runs it wrote. A refusal comes before the first byte."""
    table = RunCsv.for_report(plane.get_report(experiment_id, unseal=unseal).report)
    runs = plane.export_runs(experiment_id, unseal=unseal)
    first = list(islice(runs, 1))
    file.write(table.header() + table.rows(first))
    written = len(first)
    for batch in batching.by_bytes(runs, pb.Run.ByteSize):
        file.write(table.rows(batch))
        written += len(batch)
    return written


def by_suffix(how: Following) -> Following:
    """After `check_out`."""
    if how.out and how.out.suffix.lower() == ".csv":
        return _ToCsv(**vars(replace(how, out=None)), csv=how.out)
    return how


@dataclass(frozen=True, kw_only=True)
class _ToCsv(Following):
    csv: Path

    def command(self, verb: str, experiment: pb.Experiment) -> str:
        return Following.command(replace(self, out=self.csv), verb, experiment)

    def attend(  # type: ignore[override]
        self, plane: Client, subject: str, *steps: Callable[..., pb.Experiment]
    ) -> pb.Experiment:
        experiment: pb.Experiment = super().attend(plane, subject, *steps)  # type: ignore[arg-type]
        with self.csv.open("wb") as file:
            written = write_csv(plane, experiment.id, file, unseal=self.unseal)
        tell(f"Wrote {counted(written, 'run')} to {self.csv}.")
        return experiment
