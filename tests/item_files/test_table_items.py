import csv
import json

import pytest

from evalplane import limits
from evalplane.item_files import Columns, read_items

CLEAN = 'input,expected\n"Café, please",00123\n"two\nlines",1.10\n'
SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",0", "\t0").replace(",1", "\t1").replace(",e", "\te").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "semicolons": 'input;expected\nCafé, please;00123\n"two\nlines";1.10\n',
    "pipes": 'input|expected\nCafé, please|00123\n"two\nlines"|1.10\n',
    "sep line": 'sep=~\ninput~expected\nCafé, please~00123\n"two\nlines"~1.10\n',
    "header case": CLEAN.replace("input,expected", " INPUT ,Expected "),
    "spaces after commas": 'expected, "input"\n00123, "Café, please"\n1.10, "two\nlines"\n',
    "empty rows": "\n,\n" + CLEAN.replace("00123\n", "00123\n,\n  \n\n") + ",\n",
    "empty columns": 'input,expected,,\n"Café, please",00123,,\n"two\nlines",1.10,,\n',
    "padded rows": 'input,expected\n"Café, please",00123,\n"two\nlines",1.10,\n',
    "title": "Questions,\n" + CLEAN,
    "metadata": "Exported by,Ann\nOn,Monday\n\n" + CLEAN,
    "comment": "# expected,input\n" + CLEAN,
    "index column": ',input,expected\n0,"Café, please",00123\n1,"two\nlines",1.10\n',
}


def pairs(items):
    return [(json.loads(item.input_json), json.loads(item.expected_json)) for item in items]


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_table_reads_the_same_however_it_was_saved(read, content):
    assert pairs(read("faq.csv", content)) == [("Café, please", "00123"), ("two\nlines", "1.10")]


def test_real_csv_gives_every_row(public_data):
    path = public_data / "banking77_test.csv"
    with path.open(encoding="utf-8") as file:
        rows = [tuple(row) for row in csv.reader(file)][1:]
    assert len(rows) == 3080
    assert pairs(read_items(path, Columns(input=["text"], expected="category"))) == rows


def test_item_has_the_line_on_which_its_row_starts(read):
    items = read("faq.csv", 'Title\n\ninput,expected\n"a\nb",1\n\nc,2\n')
    assert [item.line for item in items] == [4, 7]


def test_empty_expected_cell_is_absent(read):
    items = read("faq.csv", "input,expected\na,\nb,0\n")
    assert [item.HasField("expected_json") for item in items] == [False, True]


def test_all_that_is_left_out_is_noted(read, notes):
    read("faq.csv", "Title\n,input,author,date\n0,a,Ann,Monday\n1,b,Bo,Friday\n")
    assert notes == [
        "faq.csv: took line 2 as the header, and left out what is above it",
        "faq.csv: left out the columns author, date",
        "faq.csv: left out the cells that have no column name, first on line 3",
    ]


def test_cell_may_fill_the_limit_but_not_pass_it(read, refusal):
    cell = "x" * (limits.PAYLOAD_BYTES - len('""'))
    assert read("big.csv", f"input\n{cell}\n")[0].input_json == f'"{cell}"'
    for excess in ("x", "xxx"):
        message = refusal("big.csv", f"input\n{cell}{excess}\n")
        assert message.startswith("big.csv line 2: ")
        assert message.endswith("16 MiB")


@pytest.mark.parametrize(
    ("content", "start"),
    [
        ('input,expected\na,1\n"b,2\nc,3\n', "line 3: a quote is not closed"),
        ('input,expected\n"b,2\n"c",3\n', "line 2: a quote is not closed"),
        ('input,expected\n"Hi" she said,2\n', "line 2: text follows a closing quote"),
        ("input,expected\na,1\nb, c,2\n", "line 3 has 3 cells, but the header names 2"),
        ("input,expected,\nb, c,2\n", "line 2 has 3 cells, but the header names 2"),
        ("input,expected\na,1\nb, c,\n", "line 3 has 3 cells"),
        ("input,expected\nb, c,\na,1\n", "line 2 has 3 cells"),
        ("input,expected\na\n", "line 2 has 1 cell, but the header names 2"),
        ("input,expected\n ,1\n", "line 2 has no input"),
        ("input,note,note\na,b,c\n", 'line 1 repeats the column "note"'),
        (CLEAN + CLEAN, "line 5 repeats the header"),
        (CLEAN + "\ufeff" + CLEAN, "line 5 repeats the header"),
        ("text,kind\nbox,widget\nfield,input\nx,y\n", "line 3 names the input column, but"),
        ("```csv\ninput\na\n```\n", "line 1 is Markdown"),
        ("| input | expected |\n|---|---|\n| a | b |\n", "line 2 is Markdown"),
        ("\n" * 60 + CLEAN, "has no header in its first 50 lines"),
    ],
)
def test_malformed_table_is_refused_with_line_and_cause(refusal, content, start):
    assert refusal("faq.csv", content).startswith(f"faq.csv {start}")
