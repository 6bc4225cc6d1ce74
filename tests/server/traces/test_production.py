import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalplane import limits
from tests.support.raw import SUBJECT, refused
from tests.support.spans import TRACE, of, send, span, usage


def stored(api):
    return api.GetTrace(trace_id=TRACE.hex())


def test_tokens_count_once_however_the_spans_arrive(api):
    same_call = usage(1000, 100, **{"gen_ai.response.id": "r1"})
    old_names = {"gen_ai.usage.prompt_tokens": "500", "gen_ai.usage.completion_tokens": 50.0}
    spans = [
        span(1, name="agent", **usage(1500, 150)),
        span(2, parent=1),
        span(3, parent=2, **same_call),
        span(4, parent=2, **same_call),
        span(5, parent=2, **old_names, **{"gen_ai.request.model": "gpt-4o"}),
    ]

    for batch in (spans[:1], spans[3:], spans[1:3], spans):
        assert not send(api, *batch).rejected_spans

    trace = stored(api).trace
    assert (trace.name, trace.spans, trace.seconds) == ("agent", 5, 5)
    assert (trace.usage.input_tokens, trace.usage.output_tokens) == (1500, 150)
    assert trace.usage.cost_usd == pytest.approx(1500 * 2.5e-6 + 150 * 10e-6)


def call(response_id, input_tokens, output_tokens=0):
    return usage(input_tokens, output_tokens, **{"gen_ai.response.id": response_id})


@pytest.mark.parametrize(
    ("spans", "input_tokens"),
    [
        ([span(1, **call("a", 1000, 5)), span(2, **call("a", 1000, "?"))], 1000),
        ([span(1, **call("a", 1000)), span(2, parent=1, **call("b", 10))], 1010),
        ([span(1, **usage(1000, 5)), span(2, parent=1, **usage(0, 0))], 1000),
        (
            [
                span(1, **call("b", 30)),
                span(2, parent=1, **call("a", 20)),
                span(3, parent=1, **call("b", 10)),
            ],
            30,
        ),
    ],
    ids=[
        "one call seen twice",
        "a call within a call",
        "an empty child",
        "a total with the last id",
    ],
)
def test_nested_usage_is_neither_doubled_nor_lost(api, spans, input_tokens):
    send(api, *spans)
    assert stored(api).trace.usage.input_tokens == input_tokens


def test_cost_is_absent_for_an_unknown_model_until_the_project_prices_it(api):
    own = usage(1000, 100, "House-Model", **{"gen_ai.usage.cache_read.input_tokens": 400})
    send(api, span(1, **usage(10, 1)), span(2, **own))
    assert not stored(api).trace.usage.HasField("cost_usd")

    api.SetPrice(price={"model": "house-model", "input": 2, "output": 10, "cached_input": 1})
    send(api, span(1, b"n" * 16, **own))

    assert api.ListTraces().traces[0].usage.cost_usd == pytest.approx((1200 + 400 + 1000) / 1e6)
    assert [price.model for price in api.ListPrices().prices] == ["house-model"]
    with refused("INVALID_ARGUMENT", "a price must be"):
        api.SetPrice(price={"model": "m", "input": float("nan")})


def test_awkward_spans_are_kept_and_unusable_ones_are_counted(api):
    awkward = span(1, name="nul\0", parent=2, text="a\0b", nan=float("nan"), big=2**53 + 1)
    nameless = span(3, b"short")

    partial = send(api, awkward, span(2, parent=1, **usage(-5, "many")), nameless)

    assert (partial.rejected_spans, "16 bytes" in partial.error_message) == (1, True)
    trace = stored(api)
    assert trace.spans[0].name == "nul\0"
    assert json.loads(trace.spans[0].attributes_json) == {
        "text": "a\0b",
        "nan": "nan",
        "big": 2**53 + 1,
    }
    assert not trace.trace.HasField("usage")


def test_spans_past_a_traces_limit_are_rejected_and_the_rest_are_paged(api):
    chain = [
        span(n, parent=n - 1, **of(SUBJECT), **usage(1, 1, ""))
        for n in range(1, limits.SPANS_PER_TRACE + 3)
    ]

    assert send(api, *chain).rejected_spans == 2

    first = api.GetTrace(trace_id=TRACE.hex(), page_size=1000)
    second = api.GetTrace(trace_id=TRACE.hex(), page_token=first.next_page_token)
    assert (first.trace.spans, first.trace.usage.input_tokens) == (limits.SPANS_PER_TRACE, 1)
    assert second.spans[0].id == f"{1001:016x}"


def test_exporters_that_race_on_the_same_traces_lose_no_span(api):
    def one_exporter(number):
        send(
            api, *(span(number, bytes([t]) * 16) for t in range(1, 21)[:: 1 if number % 2 else -1])
        )

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(one_exporter, range(1, 13)))

    assert [trace.spans for trace in api.ListTraces().traces] == [12] * 20


def test_traces_are_found_by_each_filter(api):
    for _ in range(2):
        api.CreateVersion(subject=SUBJECT, content_json="{}")
    a, b, c = (letter * 16 for letter in (b"a", b"b", b"c"))
    send(api, span(1, a, name="chat", **of(SUBJECT, f"{SUBJECT}@1"), **{"session.id": "s1"}))
    send(
        api,
        span(1, b, failed=True, **of("workflow:triage")),
        span(2, b, parent=1, **of(SUBJECT, 2)),
    )
    send(api, span(1, c), span(2, c, parent=1, failed=True))

    def found(**filters):
        return [bytes.fromhex(trace.id) for trace in api.ListTraces(**filters).traces]

    assert found() == found(source="TRACE_SOURCE_PRODUCTION") == [c, b, a]
    assert found(subject=SUBJECT) == [b, a]
    assert found(subject=SUBJECT, version="1") == found(session="s1") == found(name="chat") == [a]
    assert found(failed=True) == found(subject="workflow:triage") == [b]
    assert found(source="TRACE_SOURCE_EXPERIMENT") == found(since={"seconds": 60}) == []
    assert found(page_token=api.ListTraces(page_size=2).next_page_token) == [a]
    assert (
        not api.with_key(api.CreateProject(name="other").secret).ListTraces(subject=SUBJECT).traces
    )


def test_trace_becomes_a_dev_item_with_its_own_subjects_input(api):
    api.CreateDataset(name="cases", subject=SUBJECT, holdout_fraction=1)
    send(
        api,
        span(1, **of("workflow:triage"), **{"evalplane.input": '"outer"'}),
        span(2, parent=1, **of(SUBJECT), **{"evalplane.input": '{"z":1,"a":2}'}),
        span(1, b"e" * 16),
    )

    api.AddTraceItem(trace_id=TRACE.hex(), dataset="cases", expected_json="null", tags=["seen"])

    (item,) = api.items()
    assert (item.input_json, item.expected_json, item.tags) == ('{"z":1,"a":2}', "null", ["seen"])
    with refused("FAILED_PRECONDITION", "evalplane.input"):
        api.AddTraceItem(trace_id=(b"e" * 16).hex(), dataset="cases")
