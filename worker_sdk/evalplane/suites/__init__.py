"""Task suites: prompt an agent, then grade the app that it built by calling that app."""

from importlib import import_module

_HOMES = {"Task": "tasks", "check": "tasks", "App": "app", "AppError": "app"}


def __getattr__(name: str) -> object:
    """Load an export on first use, so that a task file costs no more than it needs."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
