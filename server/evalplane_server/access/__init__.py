"""Projects, keys, roles, the audit log and the holdout's seal."""

from evalplane_server.access.callers import Caller, Role, allow
from evalplane_server.access.seal import Sight

__all__ = ["Caller", "Role", "Sight", "allow"]
