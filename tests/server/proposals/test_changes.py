import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalplane_server.proposals import changes

keys = st.sampled_from("abc")
contents = st.dictionaries(
    keys,
    st.recursive(
        st.sampled_from([0, 1, True, "x", [1]]), lambda inner: st.dictionaries(keys, inner)
    ),
)


def test_patch_sets_removes_and_replaces_lists_whole():
    base = {"z": 1, "model": {"name": "a", "top_p": 1}, "tools": [1, 2]}
    patch = {"model": {"top_p": None, "new": {"x": None}}, "tools": [3]}
    assert list(changes.patched(base, patch).items()) == [
        ("z", 1),
        ("model", {"name": "a", "new": {}}),
        ("tools", [3]),
    ]
    assert base["model"] == {"name": "a", "top_p": 1}


def test_diff_tells_types_and_absence_apart():
    found = changes.differences({"a": 1, "b": None, "c": {"d": 1}}, {"a": True, "c": {"d": 1}})
    assert list(found) == [(("a",), 1, True), (("b",), None, changes.ABSENT)]


def test_merge_takes_both_sides_changes_and_names_a_conflict():
    base = {"m": {"x": 1, "y": 1}, "gone": 1}
    candidate, live = {"m": {"x": 2, "y": 1}}, {"m": {"x": 1, "y": 3}, "gone": 1}
    assert changes.merged(base, candidate, live) == {"m": {"x": 2, "y": 3}}
    with pytest.raises(changes.Conflict, match=r"m\.x"):
        changes.merged(base, candidate, {"m": {"x": 3, "y": 1}})
    with pytest.raises(changes.Conflict, match="gone"):
        changes.merged(base, candidate, base | {"gone": 2})


@given(contents, contents)
def test_merge_with_an_unmoved_side_gives_the_other(base, other):
    assert changes.same(changes.merged(base, other, base), other)
    assert changes.same(changes.merged(base, base, other), other)


@pytest.mark.parametrize(
    ("before", "after", "touched"),
    [
        ({"a": {"b": 1, "c": 1}}, {"a": {"b": 1, "c": 2}}, False),
        ({"a": {"b": 1}}, {"a": {"b": 1.0}}, True),
        ({"a": {"b": 1}}, {"a": "flat"}, True),
        ({"a": {"b": 1}}, {"a.b": 1}, True),
        ({}, {"a": {"b": None}}, True),
        ({"a.b": 1}, {"a.b": 2}, True),
        ({"a": [{"b": 1}]}, {"a": [{"b": 2}]}, True),
    ],
)
def test_protected_field_is_touched_however_it_is_reached(before, after, touched):
    assert changes.touches(before, after, "a.b") == touched
