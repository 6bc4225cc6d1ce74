"""Errors whose message is one plain line. Each travels as the gRPC status that it names."""

from typing import ClassVar

# Trailing metadata that tells the server's own statuses from the transport's.
SERVER_MARK = "evalplane-error"


class EvalplaneError(Exception):
    status: ClassVar[str] = "INTERNAL"


class InvalidInput(EvalplaneError, ValueError):
    status = "INVALID_ARGUMENT"


class NotFound(EvalplaneError):
    status = "NOT_FOUND"


class AlreadyExists(EvalplaneError):
    status = "ALREADY_EXISTS"


class WrongState(EvalplaneError):
    """The request is well formed, but its target is in no state to take it."""

    status = "FAILED_PRECONDITION"


class Unauthenticated(EvalplaneError):
    status = "UNAUTHENTICATED"


class PermissionDenied(EvalplaneError):
    status = "PERMISSION_DENIED"


class LimitExceeded(EvalplaneError):
    status = "RESOURCE_EXHAUSTED"


class Unavailable(EvalplaneError):
    """The server or its database cannot be reached. Trying again is safe."""

    status = "UNAVAILABLE"
