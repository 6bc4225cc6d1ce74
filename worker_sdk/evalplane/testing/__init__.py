"""For an app's own tests: a run without a server, and a pytest plugin that gives a server.

PYTEST_DONT_REWRITE spares a warning to those who import this before they name it as a plugin.
"""

from evalplane.testing.calling import RunFailed, RunOutcome, call_run, call_run_async

# pytest follows this when a conftest names this package, so that importing it needs no pytest.
pytest_plugins = ["evalplane.testing.fixtures"]

__all__ = ["RunFailed", "RunOutcome", "call_run", "call_run_async"]
