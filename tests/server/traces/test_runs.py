import pytest

from evalplane.v1 import traces_pb2 as pb
from tests.support.raw import SUBJECT, failure, refused, result
from tests.support.spans import export, of, send, span, usage


def with_spans(outcome, *spans):
    outcome.spans_otlp = export(*spans).SerializeToString()
    return outcome


def test_spans_are_stored_with_their_result_and_give_the_run_its_usage(api):
    experiment, worker = api.experiment(1), api.worker()
    (run,) = worker.claim_now()
    call = span(2, run.trace_id, parent=1, **usage(1000, 100))
    send(api, call)

    worker.complete(with_spans(result(run, 0.5), span(1, **of("harness:mislabelled")), call))

    trace = api.GetTrace(trace_id=run.trace_id.hex()).trace
    assert (trace.source, trace.version_id, trace.spans) == (
        pb.TRACE_SOURCE_EXPERIMENT,
        f"{SUBJECT}@2",
        2,
    )
    assert (trace.run.experiment_id, trace.run.item) == (experiment.id, run.item.number)
    assert [(s.score.name, s.score.value, s.source) for s in trace.scores] == [
        ("correct", 0.5, "code")
    ]
    assert not api.ListTraces(source=pb.TRACE_SOURCE_PRODUCTION).traces
    spent = api.runs(experiment)[0].usage
    assert (spent.input_tokens, spent.cost_usd) == (1000, pytest.approx(0.0035))


def test_each_attempt_has_its_own_trace_and_only_the_last_has_the_scores(api):
    experiment, worker = api.experiment(1), api.worker()

    worker.finish(
        lambda run: with_spans(failure(run) if run.claim.attempt == 1 else result(run), span(1))
    )

    traces = api.ListTraces(experiment_id=experiment.id, run=0).traces
    assert [(trace.run.attempt, len(trace.scores)) for trace in traces] == [(2, 1), (1, 0)]


def test_spans_of_a_claim_that_was_handed_on_are_refused_by_either_way(api, backstage):
    api.experiment(1)
    first = api.worker("first")
    (lost,) = first.claim_now()
    backstage.end_lease("first")
    api.worker("second").wait_for_runs(1)

    assert first.complete(with_spans(result(lost), span(1))).refused
    assert send(api, span(2, lost.trace_id)).rejected_spans == 1
    assert not api.ListTraces().traces


def test_holdout_runs_spans_never_become_another_projects_production(api):
    api.experiment(1, split="SPLIT_HOLDOUT")
    (run,) = api.worker().claim_now()
    other = api.with_key(api.CreateProject(name="other").secret)

    assert send(other, span(1, run.trace_id)).rejected_spans == 1
    send(api, span(1, run.trace_id, **{"evalplane.input": "1"}))

    assert not other.ListTraces(unseal=True).traces
    with refused("NOT_FOUND"):
        api.AddTraceItem(trace_id=run.trace_id.hex(), dataset="cases")


def test_damaged_spans_do_not_cost_the_result(api):
    api.experiment(1)
    worker = api.worker()
    assert worker.complete(result(worker.claim_now()[0], spans_otlp=b"\xff\xff")).stored
