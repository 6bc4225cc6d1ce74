import json
import shlex
from dataclasses import dataclass
from pathlib import Path

import pytest

from evalplane import Client
from evalplane.cli import run


@dataclass
class Printed:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one line of a command that failed."""
        assert (self.code, self.out) == (1, "")
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Carries out a command line in this process, in an empty directory, at 80 columns."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.syspath_prepend(tmp_path)

    def carry_out(line, *more):
        code = run([*shlex.split(line), *map(str, more)])
        return Printed(code, *capsys.readouterr())

    return carry_out


@pytest.fixture
def use_server(monkeypatch):
    def name_in_environment(endpoint):
        monkeypatch.setenv("EVALPLANE_ADDRESS", endpoint.address)
        monkeypatch.setenv("EVALPLANE_API_KEY", endpoint.api_key)

    return name_in_environment


@pytest.fixture
def plane(sqlite_endpoint, use_server):
    use_server(sqlite_endpoint)
    with Client() as client:
        yield client


@pytest.fixture
def sealed_sums(cli, plane):
    """`harness:sums` with a holdout. Its live version is right on one item in four."""
    items = [{"input": n, "expected": n + 1, "split": "holdout"} for n in range(100)]
    plane.import_items("sums", items, subject="harness:sums")
    plane.create_version("harness:sums", {"every": 4}, live=True)
    Path("better.json").write_text('{"every": 1}')
    return plane


@pytest.fixture
def sums(plane):
    """`harness:sums`, whose version 1 is right on every item and version 2 on the even ones."""
    items = [{"input": n, "expected": n + 1} for n in range(12)]
    plane.import_items("sums", items, subject="harness:sums")
    plane.create_version("harness:sums", {"every": 1})
    plane.create_version("harness:sums", {"every": 2})
    return plane
