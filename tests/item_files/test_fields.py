import pytest

from evalplane.errors import InvalidInput
from evalplane.item_files import item_from_mapping
from evalplane.limits import MIB
from evalplane.v1.datasets_pb2 import SPLIT_DEV, NewItem


@pytest.mark.parametrize(
    ("row", "fields"),
    [
        ({"expected": None}, {"expected_json": "null"}),
        ({"id": None, "split": "", "tags": None, "required": None}, {}),
        ({"id": 0, "Split": "DEV"}, {"id": "0", "split": SPLIT_DEV}),
        ({"id": 7.0, "required": "no"}, {"id": "7"}),
        ({"tags": ("a, b", 2), "required": True}, {"tags": ["a, b", "2"], "required": True}),
        ({"tags": '["a", "b"]'}, {"tags": ["a", "b"]}),
    ],
)
def test_dict_becomes_an_item(row, fields):
    assert item_from_mapping({"input": 0, **row}, "item 3") == NewItem(input_json="0", **fields)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("text", ' must be a dict with an "input", not str'),
        ({"expected": 1}, ' has no "input"'),
        ({"input": 1, "output": 2}, ' has the unknown key "output"'),
        ({"input": float("nan")}, ": the input is not JSON"),
        ({"input": 1, "expected": {1}}, ": the expected value is not JSON"),
        (dict.fromkeys(["input", "expected"], "x" * 9 * MIB), ": the item has 18,874,372 bytes"),
        ({"input": 1, "id": 1.5}, ': the id "1.5" must be text or a whole number'),
        ({"input": 1, "id": "a\ud83d"}, ': the id "a\\ud83d" must be 1 to 200 printable'),
        ({"input": 1, "split": "test"}, ': the split "test" is neither'),
        ({"input": 1, "tags": {"a": 1}}, ": the tags"),
        ({"input": 1, "tags": "['a']"}, ": the list of tags"),
        ({"input": 1, "required": "maybe"}, ': required is "maybe"'),
    ],
)
def test_bad_dict_is_refused_by_place_without_command_line_advice(row, cause):
    with pytest.raises(InvalidInput) as refused:
        item_from_mapping(row, "item 3")
    assert str(refused.value).startswith(f"item 3{cause}")
    assert "--" not in str(refused.value)
