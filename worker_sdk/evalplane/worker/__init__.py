"""The worker SDK: executes an experiment's runs with the app's own functions."""

from evalplane.worker.abort import AbortReason, AbortSignal, RunAborted
from evalplane.worker.eval_worker import DEFAULT_CONCURRENCY, AsyncEvalWorker, EvalWorker
from evalplane.worker.failures import InfrastructureError, RateLimited
from evalplane.worker.ledger import RunSummary
from evalplane.worker.result import Result, Score, Usage
from evalplane.worker.run import Run, RunItem, RunVersion, current_run

__all__ = [
    "DEFAULT_CONCURRENCY",
    "AbortReason",
    "AbortSignal",
    "AsyncEvalWorker",
    "EvalWorker",
    "InfrastructureError",
    "RateLimited",
    "Result",
    "Run",
    "RunAborted",
    "RunItem",
    "RunSummary",
    "RunVersion",
    "Score",
    "Usage",
    "current_run",
]
