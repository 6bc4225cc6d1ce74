import json

from evalplane.item_files import export_line, read_items
from evalplane.v1.datasets_pb2 import SPLIT_DEV, SPLIT_HOLDOUT, Item, NewItem


def test_awkward_values_survive_import_and_export(public_data):
    path = public_data / "awkward_items.jsonl"
    exported = []
    for new in read_items(path):
        expected = new.expected_json if new.HasField("expected_json") else None
        exported.append(export_line(Item(input_json=new.input_json, expected_json=expected)))
    # A repr tells 0 from False, 2 from 2.0 and one key order from another.
    assert [repr(json.loads(line)) for line in exported] == [
        repr(json.loads(line)) for line in path.read_bytes().splitlines()
    ]


def test_export_reads_back_as_the_same_item(read):
    fields = {
        "id": 'é "1"',
        "input_json": "null",
        "expected_json": '""',
        "split": SPLIT_HOLDOUT,
        "tags": ["a, b", "c"],
        "required": True,
    }
    assert read("out.jsonl", export_line(Item(**fields))) == [NewItem(**fields, line=1)]


def test_stored_text_is_spliced_onto_one_line():
    item = Item(input_json='{\r\n  "a  b": 1.10,\n\t"c": "x\u2028 y\\n"\n}\n', split=SPLIT_DEV)
    assert export_line(item) == '{"input":{"a  b": 1.10,"c": "x\\u2028 y\\n"},"split":"dev"}'
