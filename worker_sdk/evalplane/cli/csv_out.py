"""`--csv`, and an `--out` that ends in .csv."""

from itertools import islice
from typing import BinaryIO

from evalplane import batching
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
