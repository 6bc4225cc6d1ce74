import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalplane import json_text
from evalplane.errors import InvalidInput
from evalplane_server.datasets.canonical import canonical

TEXTS = st.text(st.characters(max_codepoint=127)) | st.text()
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
    max_leaves=8,
)


def outcome(convert, text):
    try:
        return convert(text)
    except InvalidInput as refusal:
        return str(refusal)


def check_same(text):
    assert outcome(lambda t: canonical(t, "it"), text) == outcome(
        lambda t: json_text.canonical(json_text.load(t, "it")).encode(), text
    )


@given(VALUES, st.booleans())
def test_stored_hashes_do_not_depend_on_which_library_spelled_the_value(value, escaped):
    check_same(json.dumps(value, ensure_ascii=escaped))


@pytest.mark.parametrize(
    "text",
    [
        *("-0", "-0.0", "1E5", "1e16", "0.00001", "1e999", "-1e999", "1.50", "01", "1.", "NaN"),
        *(str(2**63), str(2**64), str(-(2**63) - 1), "9" * 20, "-" + "9" * 19, "9" * 5000),
        *('"\\/\\b\\f"', '"\x7f"', '"\n"', '"\\ud800"', '"\\u0041"', '{"b":1,"a":2,"b":3}'),
        *("", " 1 ", "1 2", "[1,]", "\f1", "[" * 201 + "]" * 201),
    ],
    ids=lambda text: ascii(text[:24]),
)
def test_odd_spellings_are_hashed_or_refused_as_ever(text):
    check_same(text)
