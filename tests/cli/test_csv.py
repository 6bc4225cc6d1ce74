import csv
import io
import json
from pathlib import Path

import pytest

from evalplane.run_csv import RunCsv
from evalplane.v1 import experiments_pb2 as pb

AGENTS = Path(__file__).with_name("agents.py")
RUN = "experiment run harness:sums --dataset sums --candidate 2 --baseline 1"


def rows_of(data, **dialect):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline=""), **dialect))


def written(*runs, scores=()):
    table = RunCsv(scores)
    return table.header() + table.rows(runs)


def saying(text):
    """A run with this text wherever a user's text goes."""
    as_json = json.dumps(text)
    return pb.Run(
        item={"id": text, "input_json": as_json, "expected_json": as_json},
        output_json=as_json,
        failed_attempts=[{"error": {"message": text}}],
    )


def test_out_and_export_write_a_row_per_run_and_a_column_per_score(cli, sums):
    printed = cli(RUN, "--out", "runs.CSV", "--worker", f"{AGENTS}:not_json_on_three")

    data = Path("runs.CSV").read_bytes()
    runs = {(run["arm"], run["input"]): run for run in rows_of(data)}
    assert len(runs) == 24
    assert "Wrote 24 runs to runs.CSV" in printed.err
    good, wrong, failed = (runs["candidate", n] for n in "213")
    assert (good["output"], good["score:correct"], good["input_tokens"]) == ("3", "1.0", "100")
    assert (wrong["output"], wrong["score:correct"]) == ("-1", "0.0")
    assert (failed["status"], failed["score:correct"], failed["cost_usd"]) == ("failed", "", "")
    assert "not JSON" in failed["error"]
    assert cli("experiment export 1 --csv").out.encode() == data


def test_holdout_is_exported_only_when_unsealed(cli, sealed_sums):
    run = "experiment run harness:sums --dataset sums --candidate 1 --split holdout --worker"
    assert "add --unseal" in cli(run, f"{AGENTS}:scored", "--out", "runs.csv").error
    cli(run, f"{AGENTS}:scored")

    assert "sealed" in cli("experiment export 1 --csv").error
    assert len(rows_of(cli("experiment export 1 --csv --unseal").out.encode())) == 100


@pytest.mark.parametrize(
    "text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t1", "\r1", "  =1", '"=1', "\uff1d1", "\xa0=1"]
)
def test_text_never_begins_a_formula(text):
    (row,) = rows_of(written(saying(text), scores=[text]))

    assert {row[name] for name in ("id", "input", "expected", "output", "error")} == {"'" + text}
    assert f"score:{text}" in row


@pytest.mark.parametrize("text", ["a;=1+1", "a\n=1+1", "a\t=1", "a;-cmd|x!A0", 'a;"@SUM(A1)'])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_formula_appears_when_a_spreadsheet_splits_elsewhere(text, delimiter):
    data = written(saying(text), scores=[text]).decode()

    rows = csv.reader(io.StringIO(data, newline=""), delimiter=delimiter)

    assert not [cell for row in rows for cell in row if cell.lstrip('"').startswith(tuple("=-@"))]


def test_negative_scores_stay_numbers_and_unscored_is_not_zero():
    scores = [{"name": "a", "value": -0.5}, {"name": "b"}, {"name": "rare", "value": 0}]

    (row,) = rows_of(written(pb.Run(scores=scores), scores=["a", "b"]))

    assert (row["score:a"], row["score:b"], row["seconds"]) == ("-0.5", "", "")
    assert json.loads(row["other_scores"]) == {"rare": 0}


def test_ordinary_text_is_kept_and_marked_as_utf8():
    text = 'Grüße, 你好 "😀"\n- one\n- two'

    data = written(saying(text), pb.Run(output_json=json.dumps({"k": "é"})))

    assert data.startswith(b"\xef\xbb\xbf")
    assert [row["output"] for row in rows_of(data)] == [text, '{"k": "é"}']


def test_what_a_cell_cannot_hold_is_spelled_out_or_cut():
    outputs = ["\0\x1b\ud800", "😀" * 20_000, "x" * 40_000]

    odd, *long = rows_of(written(*(pb.Run(output_json=json.dumps(o)) for o in outputs)))

    assert odd["output"] == r"\u0000\u001b\ud800"
    assert [row["output"] for row in long] == ["😀" * 16_000 + "… [cut]", "x" * 32_000 + "… [cut]"]
