import pytest

from evalplane.scorers import exact, json_subset
from evalplane.testing import RunFailed, call_run


@pytest.mark.parametrize(
    ("output", "expected", "same"),
    [
        (" yes\n", "yes", True),
        ("Yes", "yes", False),
        ({"a": 1, "b": [2.0]}, {"b": [2], "a": 1}, True),
        ({"a": 1, "b": 2}, {"a": 1}, False),
        ({"a": [True]}, {"a": [1]}, False),
        ("1", 1, False),
        (2**53 + 1, 2**53, False),
    ],
)
def test_exact_compares_json_values(output, expected, same):
    assert exact(output, expected) is same


@pytest.mark.parametrize(
    ("output", "expected", "contained"),
    [
        ({"a": {"b": 1, "c": 2}, "d": 3}, {"a": {"b": 1}}, True),
        ([{"a": 1, "b": 2}], [{"a": 1}], True),
        ('```json\n{"a": 1, "b": 2}\n```', {"a": 1}, True),
        ({}, {"a": None}, False),
        ({"a": [1, 2]}, {"a": [1]}, False),
        ({"a": [1, 2]}, {"a": [2, 1]}, False),
        ({"a": 0}, {"a": False}, False),
        ("not JSON", {}, False),
        ("yes\n", "yes", True),
    ],
)
def test_json_subset_allows_only_extra_keys(output, expected, contained):
    assert json_subset(output, expected) is contained


@pytest.mark.parametrize("scorer", [exact, json_subset])
def test_item_without_an_expected_value_is_a_grader_error_and_null_is_a_value(scorer):
    with pytest.raises(RunFailed, match="no expected value") as failed:
        call_run(lambda run: "a", grade=scorer)

    assert failed.value.kind == "grader"
    assert call_run(lambda run: None, grade=scorer, expected=None).scores == {"score": 1}
