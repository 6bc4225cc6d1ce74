import tracemalloc

import pytest

from evalplane import limits
from evalplane.errors import InvalidInput
from evalplane.item_files import read_items, text


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("a.csv", "input\n", "%s\n", "last"),
        ("a.jsonl", "", '{"input":"%s"}\n', '{"input":0}'),
        ("a.json", "[", '{"input":"%s"},', '{"input":0}]'),
        ("a.json", '{"data":[', '{"input":"%s"},', '{"input":0}]}'),
    ],
)
def test_file_streams_in_bounded_memory_and_reports_progress(tmp_path, name, start, row, end):
    path = tmp_path / name
    path.write_text(start + row % ("x" * 10_000) * 3000 + end)
    progress = []
    tracemalloc.start()
    try:
        count = sum(1 for _ in read_items(path, on_progress=progress.append))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 3001
    assert peak < 10 * limits.MIB
    assert progress[0] < progress[-1] == path.stat().st_size


def test_text_in_another_encoding_is_refused_by_line_until_it_is_named(read, refusal):
    content = ("input\r\n" + "plain row\r\n" * 50_000 + "café\r\n").encode("cp1252")
    message = refusal("faq.csv", content)
    assert message.startswith("faq.csv line 50002 is not utf-8 text")
    assert "--encoding" in message
    assert read("faq.csv", content, encoding="cp1252")[-1].input_json == '"caf\\u00e9"'


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_cut_inside_a_character_is_refused_by_line(refusal, encoding):
    content = "input\na\né".encode(encoding)[:-1]
    assert refusal("faq.csv", content).startswith("faq.csv line 3 is not utf-")


def test_byte_order_mark_is_dropped_under_a_named_encoding(read):
    assert len(read("faq.csv", "\ufeffinput\na\n", encoding="utf-8")) == 1


def test_format_option_overrides_the_name(read):
    assert read("faq.csv", '{"input": 1}', format="JSONL")[0].input_json == "1"


def test_endless_line_is_refused_before_it_fills_memory(refusal, monkeypatch):
    monkeypatch.setattr(text, "ROW_CHARACTERS", 1000)
    assert refusal("a.csv", "input\n" + "x" * 2000).startswith("a.csv line 2: the row is too large")


@pytest.mark.parametrize(
    ("name", "content", "options", "start"),
    [
        ("a.csv", "", {}, "a.csv is empty"),
        ("a.csv", "input,expected\n", {}, "a.csv is empty"),
        ("a.jsonl", " \n", {}, "a.jsonl is empty"),
        ("a.json", "[]", {}, "a.json is empty"),
        ("a.xlsx", b"PK\x03\x04\x14\x00", {}, "a.xlsx is a spreadsheet"),
        ("a.csv", b"SQLite format 3\x00", {}, "a.csv line 1 is binary"),
        ("a.dat", "input\na\n", {}, "the name a.dat does not tell its format; pass --format"),
        ("a.csv", "input\na\n", {"format": "xml"}, 'there is no format "xml"'),
        ("a.csv", "input\na\n", {"encoding": "klingon"}, 'there is no encoding "klingon"'),
    ],
)
def test_unusable_file_is_refused_with_the_cause(refusal, name, content, options, start):
    assert refusal(name, content, **options).startswith(start)


def test_missing_file_is_refused_by_name(tmp_path):
    with pytest.raises(InvalidInput, match=r"cannot read .*gone\.csv: No such file"):
        list(read_items(tmp_path / "gone.csv"))
