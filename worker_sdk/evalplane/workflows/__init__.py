"""Workflows: the event log that an engine writes to, and a small runner for JSON definitions."""

from evalplane.workflows.local_world import LocalWorld
from evalplane.workflows.recording import RunFailedError, RunRecording, record_run
from evalplane.workflows.runner import Workflow
from evalplane.workflows.workers import WorkflowRun
from evalplane.workflows.world import Event, EventKind, World

__all__ = [
    "Event",
    "EventKind",
    "LocalWorld",
    "RunFailedError",
    "RunRecording",
    "Workflow",
    "WorkflowRun",
    "World",
    "record_run",
]
