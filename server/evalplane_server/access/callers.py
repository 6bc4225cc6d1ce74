"""Who is calling, and what their roles allow."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from evalplane.errors import PermissionDenied
from evalplane.v1 import projects_pb2

Method = TypeVar("Method", bound=Callable[..., object])


class Role(enum.IntEnum):
    APP = projects_pb2.ROLE_APP
    WORKER = projects_pb2.ROLE_WORKER
    PROPOSER = projects_pb2.ROLE_PROPOSER
    APPROVER = projects_pb2.ROLE_APPROVER
    ADMIN = projects_pb2.ROLE_ADMIN

    @property
    def word(self) -> str:
        return self.name.lower()


_INCLUDES = {Role.WORKER: {Role.APP}, Role.APPROVER: {Role.PROPOSER}, Role.ADMIN: set(Role)}


@dataclass(frozen=True)
class Caller:
    project_id: int
    key_id: int
    key_name: str
    roles: frozenset[Role]

    @property
    def actor(self) -> str:
        return f"{self.key_name} (key {self.key_id})"

    def has(self, role: Role) -> bool:
        return any(role == held or role in _INCLUDES.get(held, ()) for held in self.roles)

    def require(self, *roles: Role, to: str) -> None:
        """Raise PermissionDenied unless the caller has one of the roles."""
        if not any(self.has(role) for role in roles):
            needed = " or ".join(role.word for role in roles)
            held = ", ".join(role.word for role in sorted(self.roles))
            raise PermissionDenied(f"to {to}, a key needs the role {needed}; this one has {held}")


def allow(*roles: Role) -> Callable[[Method], Method]:
    """Open a servicer method to these roles. A method without this rule is denied to everyone."""

    def mark(method: Method) -> Method:
        method.allowed_roles = roles  # type: ignore[attr-defined]
        return method

    return mark


def allowed_roles(method: object) -> tuple[Role, ...]:
    return getattr(method, "allowed_roles", ())


def check_rule(method: object, name: str, caller: Caller) -> None:
    roles = allowed_roles(method)
    if not roles:
        raise PermissionDenied(f"{name} has no access rule, so nobody may call it")
    caller.require(*roles, to=f"call {name}")
