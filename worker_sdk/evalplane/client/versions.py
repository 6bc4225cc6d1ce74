"""Subjects and their versions. A version is named by `2`, `"live"`, `"latest"` or its id."""

from collections.abc import Iterator

from evalplane import json_text
from evalplane.client.transport import Transport, new_request_id
from evalplane.free_text import storable
from evalplane.v1 import versions_pb2 as pb
from evalplane.v1.versions_pb2_grpc import VersionServiceStub


class VersionCalls(Transport):
    @property
    def _versions(self) -> VersionServiceStub:
        return VersionServiceStub(self._channel)

    def create_version(
        self, subject: str, content: object, *, live: bool = False, note: str = ""
    ) -> pb.Version:
        """Store `content`, any JSON value, as the subject's next version."""
        request = pb.CreateVersionRequest(
            subject=subject,
            content_json=json_text.dump(content, "the version's content"),
            live=live,
            note=storable(note),
            request_id=new_request_id(),
        )
        return self._call(self._versions.CreateVersion, request).version

    def get_version(self, subject: str, version: int | str = "live") -> pb.Version:
        request = pb.GetVersionRequest(subject=subject, version=str(version))
        return self._call(self._versions.GetVersion, request).version

    def list_versions(self, subject: str) -> Iterator[pb.Version]:
        """Newest first, without content."""
        request = pb.ListVersionsRequest(subject=subject)
        return self._list(self._versions.ListVersions, request, lambda page: page.versions)

    def set_live_version(self, subject: str, version: int | str, *, reason: str = "") -> pb.Version:
        """Make a version the live one, on no evidence. Audited."""
        request = pb.SetLiveVersionRequest(
            subject=subject, version=str(version), reason=storable(reason)
        )
        return self._call(self._versions.SetLiveVersion, request).version

    def list_subjects(self) -> Iterator[pb.Subject]:
        request = pb.ListSubjectsRequest()
        return self._list(self._versions.ListSubjects, request, lambda page: page.subjects)
