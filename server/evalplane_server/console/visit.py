"""One request of one browser: who it is from, what it may ask, and the page that answers it."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlencode

from google.protobuf.message import Message
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from evalplane.cli.records import record
from evalplane.v1.projects_pb2 import GetProjectRequest
from evalplane_server.access import Caller, Role
from evalplane_server.console import guards, rendering
from evalplane_server.console.api import Api


@dataclass(frozen=True)
class Visit:
    api: Api
    request: Request
    caller: Caller
    form: Mapping[str, str] = field(default_factory=dict)

    async def ask(self, request: Message) -> Any:
        return await self.api.call(request, self.caller)

    def may(self, rpc: str) -> bool:
        return self.api.allows(rpc, self.caller)

    @property
    def is_admin(self) -> bool:
        return self.caller.has(Role.ADMIN)

    def asked(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    @property
    def session(self) -> str:
        return guards.session_of(self.request)

    @property
    def form_token(self) -> str:
        return guards.form_token(self.session)

    @property
    def unseals(self) -> bool:
        """Whether calls say `unseal`. They refuse all but admins, and write the audit log."""
        return guards.is_unseal_ticket(self.session, self.asked("unseal"))

    def link(self, path: str, /, **query: object) -> str:
        """A link that stays unsealed, if this page is."""
        return url(path, **{"unseal": self.asked("unseal") if self.unseals else None} | query)

    def here(self, /, **changes: object) -> str:
        kept = {k: v for k, v in self.request.query_params.items() if k not in ("done", "unseal")}
        return self.link(self.request.scope["path"], **kept | changes)

    async def show(self, template: str, status: int = 200, **context: Any) -> Response:
        project = (await self.ask(GetProjectRequest())).project
        return await page(template, status, visit=self, project=project, **context)


async def page(template: str, status: int = 200, **context: Any) -> Response:
    # On a thread, because the workers' streams share this loop.
    return HTMLResponse(await asyncio.to_thread(rendering.render, template, context), status)


def url(path: str, /, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return quote(path, safe="/:@") + (f"?{given}" if given else "")


def go_to(target: str) -> Response:
    return RedirectResponse(guards.local_path(target), 303)


def attachment(name: str) -> dict[str, str]:
    return {"content-disposition": f'attachment; filename="{name}"'}


async def record_file(name: str, message: Message) -> Response:
    """The message as `--json` prints it."""
    return json_file(name, await asyncio.to_thread(lambda: json.dumps(record(message))))


def json_file(name: str, text: str) -> Response:
    return Response(text, media_type="application/json", headers=attachment(f"{name}.json"))
