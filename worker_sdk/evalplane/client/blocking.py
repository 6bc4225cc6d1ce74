from typing import Self

from evalplane.client.datasets import DatasetCalls
from evalplane.client.experiments import ExperimentCalls
from evalplane.client.feedback import FeedbackCalls
from evalplane.client.harnesses import HarnessCalls
from evalplane.client.policies import PolicyCalls
from evalplane.client.projects import ProjectCalls
from evalplane.client.proposals import ProposalCalls
from evalplane.client.retention import RetentionCalls
from evalplane.client.traces import TraceCalls
from evalplane.client.versions import VersionCalls
from evalplane.client.webhooks import WebhookCalls
from evalplane.client.workers import WorkerCalls
from evalplane.client.workflows import WorkflowCalls


class Client(
    ProjectCalls,
    VersionCalls,
    DatasetCalls,
    ExperimentCalls,
    PolicyCalls,
    ProposalCalls,
    WorkerCalls,
    HarnessCalls,
    WorkflowCalls,
    TraceCalls,
    FeedbackCalls,
    WebhookCalls,
    RetentionCalls,
):
    """A server's API, safe to share between threads. It connects on first use.

    The server is the one in the arguments, else in EVALPLANE_ADDRESS and EVALPLANE_API_KEY, else
    the one that `evalplane serve` runs in this directory. Failures raise EvalplaneError.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
