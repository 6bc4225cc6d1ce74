"""An agent that knows the topics in its version, and a reviewer's model to script."""

import json

import evalplane
from tests.support.chat_server import says

SUBJECT = "harness:desk"
TOPICS = ["billing", "login", "refund", "shipping"]
LIVE = {"knows": ["billing"], "tools": ["search"]}
FIX = {"knows": TOPICS}


def items(count, split="dev", mark="dev"):
    return [
        {
            "input": {"topic": TOPICS[n % 4], "text": f"{mark} question {n}"},
            "expected": f"{mark} answer {n}",
            "split": split,
        }
        for n in range(count)
    ]


def answer(run):
    asked = run.item.input
    knows = asked["topic"] in run.version.content["knows"]
    output = run.item.expected if knows else f"no idea about {asked['text']}"
    usage = evalplane.Usage(cost_usd=0.01)
    return evalplane.Result(output, {"correct": evalplane.Score(knows, asked["text"])}, usage)


def suggests(changes, **more):
    return says(json.dumps({"title": "Learn more", "changes": changes} | more))


def data_in(request):
    begin, line, end = request.messages[1]["content"].splitlines()
    assert (begin, end) == ("BEGIN DATA", "END DATA")
    return json.loads(line)


def fixes_what_it_is_shown(request):
    shown = data_in(request)
    topics = {failure["input"]["topic"] for failure in shown["failures"] if "input" in failure}
    ids = [failure["id"] for failure in shown["failures"]]
    return suggests({"knows": sorted({*shown["live"]["knows"], *topics})}, addresses=ids)


def fails_in_production(plane, text, **options):
    try:
        with plane.harness_tracer("desk", input=text, **options) as traced:
            raise RuntimeError("the desk fell over")
    except RuntimeError:
        plane.flush()
    return f"{traced.span.get_span_context().trace_id:032x}"
