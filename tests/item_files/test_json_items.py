import json

import pytest

from evalplane import limits
from evalplane.item_files import Columns, json_scanner, read_items, text

ROWS = [{"history": [{"role": "user"}], "input": "é😀", "expected": -1.5e-7}, {"input": [True]}]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)
SAVED = {
    "lines": LINES,
    "blank lines and crlf": "\n" + LINES.replace("\n", "\r\n \r\n"),
    "joined files": "\ufeff" + LINES.replace("\n", "\n\ufeff"),
    "utf-16": LINES.encode("utf-16"),
    "key case": LINES.replace('"input"', '" Input"', 1),
    "array": json.dumps(ROWS, ensure_ascii=False),
    "pretty array": json.dumps(ROWS, indent=2),
    "pretty objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped": json.dumps({"version": 12345, "labels": ["a"], "data": ROWS, "meta": {}}, indent=2),
}


@pytest.mark.parametrize("block_bytes", [3, text.BLOCK_BYTES])
@pytest.mark.parametrize("name", ["faq.json", "faq.jsonl"])
@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_json_reads_the_same_however_it_was_saved(read, monkeypatch, content, name, block_bytes):
    monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
    assert [(item.input_json, item.expected_json) for item in read(name, content)] == [
        ('"\\u00e9\\ud83d\\ude00"', "-1.5e-07"),
        ("[true]", ""),
    ]


def test_row_may_be_cut_by_a_block_at_any_character(read, monkeypatch):
    row = '{"input":[-12.5e+30,"\\ud83d\\ude00 \\"quoted\\" at length",false,null,{"a":10}]}'
    for block_bytes in range(1, len(row) + 1):
        monkeypatch.setattr(text, "BLOCK_BYTES", block_bytes)
        items = read("faq.json", f"[{row},\n{row}]")
        assert [(item.line, json.loads(item.input_json)) for item in items] == [
            (line, json.loads(row)["input"]) for line in (1, 2)
        ]


def test_real_lines_give_every_row(public_data):
    path = public_data / "gsm8k_model_solutions.jsonl"
    items = list(read_items(path, Columns(input=["question"], expected="ground_truth")))
    assert [item.line for item in items] == list(range(1, 1320))
    assert [json.loads(item.input_json) for item in items] == [
        json.loads(line)["question"] for line in path.read_bytes().splitlines()
    ]


def test_wrapper_and_keys_left_out_are_noted(read, notes):
    read("faq.json", SAVED["wrapped"])
    assert notes == [
        'faq.json: reading the array under "data"',
        "faq.json: left out the key history",
    ]


def test_object_of_columns_is_not_silently_one_item(read, notes):
    read("faq.json", '{"input": {"0": "a", "1": "b"}, "expected": {"0": "x", "1": "y"}}')
    assert "faq.json is one object, which makes one item" in notes[0]


def test_long_first_row_is_not_taken_for_a_wrapper(read, refusal):
    padding = "x" * 3 * limits.MIB
    plain = json.dumps({"input": padding, "turns": [{"input": 1}]}) + '\n{"input": 2}'
    assert [item.line for item in read("faq.json", plain)] == [1, 2]
    ambiguous = json.dumps({"turns": [{"input": 1}], "input": padding})
    assert "pass --format jsonl" in refusal("faq.json", ambiguous)
    assert read("faq.json", ambiguous, format="jsonl")[0].input_json == f'"{padding}"'


def test_endless_row_is_refused_before_it_fills_memory(refusal, monkeypatch):
    monkeypatch.setattr(json_scanner, "ROW_CHARACTERS", 2 * limits.MIB)
    message = refusal("faq.jsonl", '{"input": 1}\n{"input": "' + "x" * 4 * limits.MIB)
    assert message.startswith("faq.jsonl line 2: the row is too large")


BAD_ROWS = {
    '{"input": 1': "not JSON: expecting ',' delimiter",
    '{"input": "a}': "a string is not closed",
    "{'input': 1}": "not JSON: expecting property name",
    '"a"': "expected a JSON object",
    '{"input": NaN}': "NaN is not a JSON number",
    '{"input": -Infinity}': "-Infinity is not a JSON number",
    '{"input": 1e999}': 'the number "1e999" is out of range',
    '{"input": 1e-999}': 'the number "1e-999" is out of range',
    '{"input": {"a": 1, "a": 2}}': 'the key "a" is repeated',
    '{"input": 1, "Input": 2}': 'repeats a key, as "input" and "Input"',
    '{"expected": 1}': 'has no key "input"; its keys are expected',
    '{"input": ' + "[" * 201 + "]" * 201 + "}": "the input is nested more than 200",
    '{"input": ' + "[" * 100_000: "the row is nested more than 200",
    '{"input": "' + "x" * limits.PAYLOAD_BYTES + '"}': "the limit is 16 MiB",
}


@pytest.mark.parametrize(("row", "cause"), BAD_ROWS.items(), ids=BAD_ROWS.values())
def test_malformed_row_is_refused_with_line_and_cause(refusal, row, cause):
    message = refusal("faq.jsonl", f'{{"input": 0.0}}\n\n{row}\n{{"input": 0}}\n')
    assert message.startswith("faq.jsonl line 3")
    assert cause in message


@pytest.mark.parametrize(
    ("content", "start"),
    [
        ('[{"input": 1},\n{"input": 2}', 'line 2: expected "," or "]", but the file ends'),
        ('[{"input": 1},\n{"input": ', "line 2: not JSON: the file ends before the row does"),
        ('[{"input": 1}\n{"input": 2}]', 'line 2: expected "," or "]"'),
        ('[{"input": 1},\n]', 'line 2: not JSON: remove the comma before "]"'),
        ('{"train": [{"input": 1}],\n"test": [{"input": 2}]}', 'line 2: both "train" and "test"'),
        ('{"data": [{"input": 1},\n{"input": NaN}]}', "line 2: NaN"),
    ],
)
def test_malformed_document_is_refused_with_line_and_cause(refusal, content, start):
    assert refusal("faq.json", content).startswith(f"faq.json {start}")
