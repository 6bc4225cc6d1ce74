"""Task suites: prompt an agent, then grade the app that it built by calling that app."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evalplane.suites.agents import command_agent, harness_agent
    from evalplane.suites.app import App, AppError, AppGone, Refused
    from evalplane.suites.checking import CheckResult, run_checks
    from evalplane.suites.sandbox import STRICT, Profile, Sandbox
    from evalplane.suites.sessions.session import AgentSession, Effort, OutOfTurns, Setting
    from evalplane.suites.tasks import Task, check, discover
    from evalplane.suites.trials import RunFunction
else:

    def __getattr__(name):
        """Load an export on first use, so that a task file imports no more than it needs."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        homes = ("tasks", "app", "sandbox", "checking", "sessions.session", "agents", "trials")
        modules = (import_module(f"{__name__}.{home}") for home in homes)
        return next(getattr(module, name) for module in modules if hasattr(module, name))


__all__ = [
    "STRICT",
    "AgentSession",
    "App",
    "AppError",
    "AppGone",
    "CheckResult",
    "Effort",
    "OutOfTurns",
    "Profile",
    "Refused",
    "RunFunction",
    "Sandbox",
    "Setting",
    "Task",
    "check",
    "command_agent",
    "discover",
    "harness_agent",
    "run_checks",
]
