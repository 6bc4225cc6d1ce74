import json
import runpy
import sys
from pathlib import Path

import pytest

from evalplane import Result
from evalplane.cli.traces.text import print_trace
from evalplane.transcripts.conversation import conversation
from evalplane.transcripts.tree import depth_first
from evalplane.v1.traces_pb2 import Span, Trace

REPLAY = Path(__file__).parents[2] / "examples" / "tau_bench" / "traces.py"


def record_chat(plane, question="Where is order 7?", result='{"status":"late"}'):
    """A conversation with one tool call. Returns its trace's id."""
    function = {"name": "look_up", "arguments": '{"order":7}'}
    asks = {"role": "assistant", "tool_calls": [{"id": "c1", "function": function}]}
    history = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": question}]
    with plane.harness_tracer("desk", session="s1", input=question) as tracer:
        with tracer.model_call("small", history) as call:
            call.set_output(asks)
            call.set_usage(1_000, 20)
        with tracer.tool_call("look_up", {"order": 7}, id="c1") as call:
            call.set_output(result)
        history += [asks, {"role": "tool", "tool_call_id": "c1", "content": result}]
        with tracer.model_call("small", history) as call:
            call.set_output("It is late.\nSorry!")
            call.set_usage(2_000, 30)
        tracer.set_output("It is late.\nSorry!")
    assert plane.flush()
    return next(plane.list_traces()).id


def span(id, parent="", **attributes):
    named = {key.replace("__", "."): value for key, value in attributes.items()}
    return Span(id=id, parent_id=parent, name=id, attributes_json=json.dumps(named))


def said(*spans):
    return [(remark.role, remark.text) for remark in conversation(depth_first(spans))]


def test_show_gives_header_tree_and_each_thing_said_once(cli, plane):
    cli("price set small --input 1 --output 10")

    header, tree, *talk = cli("trace show", record_chat(plane)).out.split("\n\n")

    assert "tokens   3,000 in, 50 out\ncost     $0.003500" in header
    assert "source   production" in header
    assert [line[:22].rstrip() for line in tree.split("\n")] == [
        "span",
        "episode",
        "  chat small",
        "  execute_tool look_up",
        "  chat small",
    ]
    assert tree.endswith("2,000   30  $0.002300")
    assert talk == [
        "system     Be kind.",
        "user       Where is order 7?\n"
        'call       look_up: {"order": 7}\n'
        'result     look_up: {"status": "late"}\n'
        "assistant  It is late.\n"
        "           Sorry!\n",
    ]


def test_long_text_is_shortened_unless_full_and_cannot_steer_the_terminal(cli, plane):
    trace_id = record_chat(plane, "[red]\x1b[2J :smile:", "word " * 500 + "END")

    short, full = cli("trace show", trace_id), cli("trace show --full", trace_id)

    assert "[red]\\x1b[2J :smile:" in short.out
    assert ("END" in short.out, "--full" in short.err) == (False, True)
    assert ("END" in full.out, full.err) == (True, "")
    assert max(map(len, full.out.split("\n"))) <= 80


def test_list_filters_and_fits(cli, plane):
    chat = record_chat(plane)
    with pytest.raises(KeyError), plane.harness_tracer("a-rather-long-agent-name"):
        raise KeyError
    assert plane.flush()

    table = cli("trace list").out
    assert max(map(len, table.split("\n"))) <= 80
    assert "failed" in table
    for filters in ("--succeeded --since 1h", "--session s1", "--subject harness:desk"):
        assert [trace["id"] for trace in cli(f"trace list --json {filters}").json] == [chat]
    assert cli("trace list --source experiment").err == "No traces.\n"


def test_json_has_the_spans_of_every_page(cli, plane):
    with plane.harness_tracer("desk") as tracer:
        for number in range(1_100):
            with tracer.tool_call("count", number):
                pass
    assert plane.flush()

    shown = cli("trace show --json", next(plane.list_traces()).id).json

    assert shown["trace"]["spans"] == len({span["id"] for span in shown["spans"]}) == 1_101
    assert shown["spans"][0]["attributes"]["gen_ai.tool.name"] == "count"


def test_holdout_run_is_shown_only_unsealed(cli, sealed_sums):
    plane = sealed_sums

    def run(run):
        with plane.harness_tracer("sums", input=run.item.input):
            return Result(0, scores={"correct": 0.5})

    plane.create_experiment("harness:sums", dataset="sums", candidate=1, split="holdout")
    plane.eval_worker(subjects="harness:sums", run=run, concurrency=1).run_once()

    assert cli("trace list --json").json == []
    (trace,) = cli("trace list --json --unseal --experiment 1").json
    assert "no trace" in cli("trace show", trace["id"]).error
    shown = cli("trace show --unseal", trace["id"]).out
    assert "0 of experiment 1, item" in shown
    assert "score correct  0.5" in shown


def test_trace_becomes_an_item(cli, plane):
    trace_id = record_chat(plane)
    plane.create_dataset("misses", subject="harness:desk")

    added = cli("trace add --dataset misses --expected-json null --tag late", trace_id)

    assert added.out == "Added the item. misses has 1 dev item.\n"
    (item,) = cli("dataset items misses --json").json
    assert (item["input"], item["expected"], item["tags"]) == ("Where is order 7?", None, ["late"])


def test_prices_are_set_listed_and_removed(cli, plane):
    cli("price set small --input 0.15 --output 0.6 --cached-input 0")
    assert cli("price list").out.split("\n")[1].split() == ["small", "0.15", "0", "0.6"]

    cli("price remove small")
    assert cli("price list --json").json == []


def test_orphans_and_cycles_are_each_shown_once():
    spans = [span("a", "b"), span("b", "a"), span("self", "self"), span("orphan", "lost")]
    outline = [(depth, span.id) for depth, span in depth_first(spans)]
    assert outline == [(0, "orphan"), (0, "a"), (1, "b"), (0, "self")]


def test_very_deep_trace_is_cut_short_and_fits(cli, capsys):
    spans = [span(f"{n:0100}", f"{n - 1:0100}") for n in range(3_000)]
    print_trace(Trace(), spans, full=False)

    lines = capsys.readouterr().out.splitlines()
    assert lines[-1] == "… and 2,800 more spans; --full shows all."
    assert max(map(len, lines)) <= 80


def test_parts_are_read_and_a_repeated_answer_is_not_taken_for_history():
    def message(role, **part):
        return {"role": role, "parts": [part]}

    yes = message("user", type="text", content="yes")
    call = message("assistant", type="tool_call", id="1", name="book", arguments={"seat": 4})
    result = message("tool", type="tool_call_response", id="1", response="full")

    assert said(
        span("first", gen_ai__input__messages=[yes], gen_ai__output__messages=json.dumps([call])),
        span("second", gen_ai__input__messages=[yes, call, result, yes]),
    ) == [("user", "yes"), ("call", '{"seat": 4}'), ("result", "full"), ("user", "yes")]


def test_steps_show_their_values_and_an_error_shows_where_it_began():
    root, step = span("run", evalplane__input="1"), span("step", "run", evalplane__input="[1]")
    for failing in (root, step):
        failing.failed, failing.status_message = True, "OSError"

    assert said(root, step) == [("input", "1"), ("input", "[1]"), ("error", "OSError")]


@pytest.mark.parametrize("odd", ["[{cut", 7, [[None]], [{"role": 1, "tool_calls": [3, {}]}]])
def test_messages_of_no_known_shape_are_still_shown(odd):
    assert said(span("odd", gen_ai__input__messages=odd))


def test_tau_bench_conversations_read_as_they_were_recorded(cli, plane, public_data, monkeypatch):
    recordings = public_data / "tau_bench_airline_gpt4o.jsonl"
    monkeypatch.setattr(sys, "argv", ["traces.py", str(recordings), "--limit", "15"])
    runpy.run_path(str(REPLAY))

    traces = reversed(list(plane.list_traces()))
    for line, trace in zip(recordings.read_text().split("\n")[:15], traces, strict=True):
        recorded = []
        for message in json.loads(line)["messages"]:
            if message["role"] == "tool" or message["content"]:
                recorded.append(message["role"].replace("tool", "result"))
            recorded += ["call"] * len(message.get("tool_calls") or ())
        assert [role for role, _ in said(*plane.get_trace(trace.id).spans)] == recorded
        assert not trace.usage.ListFields()
    assert max(map(len, cli("trace show", trace.id).out.split("\n"))) <= 80
