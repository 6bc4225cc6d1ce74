"""Decides whether a change to an LLM agent goes live."""

from importlib import import_module
from typing import TYPE_CHECKING

from evalplane.errors import EvalplaneError

if TYPE_CHECKING:
    from evalplane.client import AsyncClient, Client
    from evalplane.item_files import Columns
    from evalplane.worker import (
        AbortReason,
        InfrastructureError,
        RateLimited,
        Result,
        Run,
        RunAborted,
        Score,
        Usage,
        current_run,
    )
else:

    def __getattr__(name):
        """Load an export on first use, since gRPC is slow to import."""
        if name not in __all__:
            raise AttributeError(f"module 'evalplane' has no attribute {name!r}")
        homes = {"AsyncClient": "client", "Client": "client", "Columns": "item_files"}
        export = getattr(import_module(f"evalplane.{homes.get(name, 'worker')}"), name)
        globals()[name] = export
        return export

    def __dir__():
        return __all__


__all__ = [
    "AbortReason",
    "AsyncClient",
    "Client",
    "Columns",
    "EvalplaneError",
    "InfrastructureError",
    "RateLimited",
    "Result",
    "Run",
    "RunAborted",
    "Score",
    "Usage",
    "current_run",
]
