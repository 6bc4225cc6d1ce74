"""Runs as CSV that a spreadsheet opens as it is meant, and in which no text becomes a formula."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence

from evalplane.client.words import word_for
from evalplane.v1 import experiments_pb2 as pb
from evalplane.v1.runs_pb2 import ErrorKind

# Without it, Excel reads the file in the machine's own code page.
_BYTE_ORDER_MARK = "\ufeff"
# Excel's cells hold 32,767 UTF-16 units, and it spills the rest into other cells.
_CELL_UNITS = 32_000
_CUT = "… [cut]"

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")
_SIGNS = "-+@\uff1d\uff0d\uff0b\uff20"  # with their full-width forms
_FORMULA = re.compile(rf'^(?=[\t\r\n]|[\s\ufeff"]*[{_SIGNS}=])')
# A spreadsheet that splits at semicolons or tabs misses our quotes, so a cell can begin mid-text.
# There a sign is harmless unless it leads to a call or a link, which spares most bullet lists.
_INNER_FORMULA = re.compile(rf'(?<=[;\t\r\n])(?=[ "]*(?:=|[{_SIGNS}][^;\t\r\n]*[(|!]))')

_BEFORE_SCORES = ("run", "arm", "trial", "item", "id", "input", "expected", "output", "status")
_AFTER_SCORES = (
    *("other_scores", "attempts", "agent_failed", "error_kind", "error"),
    *("input_tokens", "output_tokens", "cost_usd", "seconds"),
)

_Cell = str | float | None


class RunCsv:
    """Send `header()`, then `rows(…)` for each batch. Scores not named go in `other_scores`."""

    def __init__(self, score_names: Sequence[str]) -> None:
        self._score_names = score_names

    @classmethod
    def for_report(cls, report: pb.Report) -> "RunCsv":
        """With a column for each of the report's scores."""
        return cls([score.name for score in report.candidate.scores])

    def header(self) -> bytes:
        scores = (f"score:{name}" for name in self._score_names)
        return _BYTE_ORDER_MARK.encode() + _encoded([[*_BEFORE_SCORES, *scores, *_AFTER_SCORES]])

    def rows(self, runs: Iterable[pb.Run]) -> bytes:
        return _encoded(list(self._cells(run)) for run in runs)

    def _cells(self, run: pb.Run) -> Iterator[_Cell]:
        item, usage = run.item, run.usage
        yield from (run.number, word_for(pb.Arm.DESCRIPTOR, run.arm), run.trial)
        yield from (item.number, item.id)
        yield from map(_opened, (item.input_json, item.expected_json, run.output_json))
        yield word_for(pb.RunStatus.DESCRIPTOR, run.status)
        scores = {score.name: score.value for score in run.scores if score.HasField("value")}
        yield from (scores.pop(name, None) for name in self._score_names)
        yield json.dumps(scores, ensure_ascii=False) if scores else None
        yield from (run.attempts, json.dumps(run.agent_failed))
        if run.status != pb.RUN_STATUS_COMPLETED and run.failed_attempts:
            error = run.failed_attempts[-1].error
            yield from (word_for(ErrorKind.DESCRIPTOR, error.kind), error.message)
        else:
            yield from (None, None)
        yield usage.input_tokens if usage.HasField("input_tokens") else None
        yield usage.output_tokens if usage.HasField("output_tokens") else None
        yield usage.cost_usd if usage.HasField("cost_usd") else None
        yield run.seconds if run.HasField("seconds") else None


def _opened(json_text: str) -> _Cell:
    """A string as its text, a number that a spreadsheet keeps whole as that, the rest as JSON."""
    if not json_text:
        return None
    value: _Cell = json.loads(json_text)
    if isinstance(value, str) or (type(value) in (int, float) and abs(value or 0) < 1e15):
        return value
    return json.dumps(value, ensure_ascii=False)


def _encoded(rows: Iterable[Sequence[_Cell]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(
        [_harmless(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue().encode()


def _harmless(text: str) -> str:
    text = _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text[: _CELL_UNITS + 1])
    text = _FORMULA.sub("'", _INNER_FORMULA.sub("'", text))
    if len(text) > _CELL_UNITS // 2 and len(units := text.encode("utf-16-le")) > 2 * _CELL_UNITS:
        return units[: 2 * _CELL_UNITS].decode("utf-16-le", errors="ignore") + _CUT
    return text
