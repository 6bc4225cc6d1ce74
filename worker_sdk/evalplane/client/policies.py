"""Policies, as TOML text. Without a subject, a call means the project's."""

from evalplane.client.transport import Transport
from evalplane.v1 import policies_pb2 as pb
from evalplane.v1.policies_pb2_grpc import PolicyServiceStub


class PolicyCalls(Transport):
    @property
    def _policies(self) -> PolicyServiceStub:
        return PolicyServiceStub(self._channel)

    def set_policy(self, subject: str | None, toml: str) -> pb.Policy:
        """Replace a subject's policy, or with None the project's. Empty text takes it away."""
        request = pb.SetPolicyRequest(subject=subject or "", toml=toml)
        return self._call(self._policies.SetPolicy, request).policy

    def get_policy(self, subject: str | None = None) -> pb.Policy:
        request = pb.GetPolicyRequest(subject=subject or "")
        return self._call(self._policies.GetPolicy, request).policy
