import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalplane.errors import InvalidInput
from evalplane.workflows import Workflow

TOOLS = {"echo": dict}
ECHO = {"id": "a", "tool": "echo"}


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"tool": "shell"}, 'there is no tool "shell"; the tools are echo'),
        ({"model": "default"}, "it needs exactly one of tool, model, agent"),
        ({"retry": 1}, 'it has no key "retry"'),
        ({"retries": 6}, '"retries" must be a whole number from 0 to 5'),
        ({"backoff": 3600}, '"backoff" must be from 0 to 60 seconds'),
        ({"parse_json": "yes"}, '"parse_json" must be true or false'),
        ({"input": "{{input}}"}, "must be an object of its arguments"),
        ({"input": {"x": ["{{steps.a}}"]}}, 'the reference "steps.a" names no earlier step'),
        ({"input": {"x": "{{ open('f') }}"}}, "must start with input or steps.ID"),
        ({"when": "{{input.n}} > 3"}, "a condition is"),
        ({"when": {"not": {"equals": [1]}}}, "a condition is"),
        ({"when": {"all": ["{{steps.b}}"]}}, "names no earlier step"),
    ],
)
def test_faulty_step_is_refused_by_name(fields, problem):
    with pytest.raises(InvalidInput, match=r'^step "a": ') as refusal:
        Workflow({"steps": [ECHO | fields]}, tools=TOOLS)
    assert problem in str(refusal.value)


@pytest.mark.parametrize(
    ("definition", "problem"),
    [
        ([], "the definition: it must be an object"),
        ({"steps": [ECHO] * 101}, "1 to 100 steps"),
        ({"steps": [ECHO], "description": "x" * 300_000}, "larger than"),
        ({"steps": [ECHO, ECHO]}, "an earlier step has the same id"),
        ({"steps": [ECHO, {"tool": "echo"}]}, 'step 2: "id" must be'),
        ({"steps": [{"id": "a", "agent": "echo"}]}, "no agent was given"),
        ({"steps": [ECHO], "output": "{{steps.b}}"}, "the output: "),
    ],
)
def test_faulty_definition_is_refused(definition, problem):
    with pytest.raises(InvalidInput, match=problem):
        Workflow(definition, tools=TOOLS)


WORDS = st.sampled_from(["not", "all", "equals", "echo", "{{input.0}}", "{{steps}}", "{{??}}"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=5,
)


@given(st.sampled_from(["id", "tool", "input", "when", "retries", "backoff"]), JSON)
def test_any_json_in_a_step_is_accepted_or_refused_in_words(key, value):
    try:
        Workflow({"steps": [ECHO | {key: value}]}, tools=TOOLS)
    except InvalidInput as refusal:
        assert str(refusal).startswith("step ")  # noqa: PT017
