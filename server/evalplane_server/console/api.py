"""All that the console can reach: it has no database, only the API and the ways to sign in."""

from collections.abc import AsyncGenerator
from typing import Any, Protocol

from google.protobuf.message import Message

from evalplane_server.access import Caller


class Api(Protocol):
    """A request's type names its RPC, whose access rule and limits hold as they do over gRPC."""

    def allows(self, rpc: str, caller: Caller) -> bool: ...

    async def call(self, request: Message, caller: Caller) -> Any: ...

    def stream(self, request: Message, caller: Caller) -> AsyncGenerator[Any, None]: ...


class Sessions(Protocol):
    async def sign_in_with_key(self, key: str) -> str: ...

    async def sign_in_with_link(self, link: str) -> str: ...

    async def authenticate_session(self, session: str) -> Caller: ...

    async def sign_out(self, session: str) -> None: ...
