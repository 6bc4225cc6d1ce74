"""The app under test, as a check sees it."""

from evalplane.suites.app.app import App
from evalplane.suites.app.errors import AppError, AppGone, Refused
from evalplane.suites.app.handle import Handle

__all__ = ["App", "AppError", "AppGone", "Handle", "Refused"]
