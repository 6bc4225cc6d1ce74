"""Runs code that an agent wrote, or the agent itself, away from the worker's keys and files."""

from evalplane.suites.sandbox.launching import Finished, Sandbox, SandboxUnavailable
from evalplane.suites.sandbox.profile import STRICT, Profile

__all__ = ["STRICT", "Finished", "Profile", "Sandbox", "SandboxUnavailable"]
