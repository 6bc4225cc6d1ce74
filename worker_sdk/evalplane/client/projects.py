"""Projects, keys and the audit log."""

from collections.abc import Iterator, Sequence

from evalplane.client.transport import Transport, new_request_id
from evalplane.client.words import value_for
from evalplane.free_text import storable
from evalplane.v1 import projects_pb2 as pb
from evalplane.v1.projects_pb2_grpc import ProjectServiceStub


class ProjectCalls(Transport):
    @property
    def _projects(self) -> ProjectServiceStub:
        return ProjectServiceStub(self._channel)

    def create_project(self, name: str) -> pb.CreateProjectResponse:
        """Make a project and its first admin key, whose `secret` is shown this once."""
        request = pb.CreateProjectRequest(name=name, request_id=new_request_id())
        return self._call(self._projects.CreateProject, request)

    def get_project(self) -> pb.GetProjectResponse:
        """Say which project and key this client has."""
        return self._call(self._projects.GetProject, pb.GetProjectRequest())

    def create_key(self, roles: str | Sequence[str], *, name: str = "") -> pb.CreateKeyResponse:
        """Make a key, whose `secret` is shown this once."""
        words = [roles] if isinstance(roles, str) else roles
        request = pb.CreateKeyRequest(
            roles=[value_for(pb.Role.DESCRIPTOR, word, "role") for word in words],
            name=storable(name),
            request_id=new_request_id(),
        )
        return self._call(self._projects.CreateKey, request)

    def list_keys(self) -> Iterator[pb.Key]:
        return self._list(self._projects.ListKeys, pb.ListKeysRequest(), lambda page: page.keys)

    def revoke_key(self, key_id: int) -> pb.Key:
        """Refuse the key from now on, and end its open streams."""
        return self._call(self._projects.RevokeKey, pb.RevokeKeyRequest(id=key_id)).key

    def list_audit_events(self) -> Iterator[pb.AuditEvent]:
        """Newest first."""
        request = pb.ListAuditEventsRequest()
        return self._list(self._projects.ListAuditEvents, request, lambda page: page.events)
