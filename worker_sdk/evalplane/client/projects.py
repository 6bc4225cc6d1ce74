"""Projects, keys and the audit log."""

from collections.abc import Iterator, Sequence

from evalplane.client.transport import Transport, new_request_id
from evalplane.client.words import value_for
from evalplane.connection import is_loopback, join_address, split_address
from evalplane.errors import WrongState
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

    def create_sign_in_link(self, console_url: str | None = None) -> str:
        """A URL that signs a browser in to the console as this key: once, within 15 minutes."""
        link = self._call(self._projects.CreateSignInLink, pb.CreateSignInLinkRequest())
        if console_url:
            return console_url.rstrip("/") + link.path
        if not link.console_url:
            raise WrongState("this server has no console; start it with --http-listen HOST:PORT")
        host, port = split_address(link.console_url)
        reached, _ = split_address(self.endpoint.address.partition(",")[0])
        if is_loopback(host) and not is_loopback(reached):
            host = reached  # the server names itself as its own machine would
        return f"{link.console_url.partition(':')[0]}://{join_address(host, port)}{link.path}"

    def list_audit_events(self, *targets: str) -> Iterator[pb.AuditEvent]:
        """Newest first. With targets, such as `proposal 7`, only their events."""
        request = pb.ListAuditEventsRequest(targets=map(storable, targets))
        return self._list(self._projects.ListAuditEvents, request, lambda page: page.events)
