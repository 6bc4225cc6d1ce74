"""The one path of every request: its origin, its session, and its errors as pages."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from evalplane import errors
from evalplane_server.background import log
from evalplane_server.console import guards
from evalplane_server.console.api import Api, Sessions
from evalplane_server.console.visit import Visit, go_to, page, url

Endpoint = Callable[[Request], Awaitable[Response]]

_FORM_SECONDS = 30
_STATUSES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "FAILED_PRECONDITION": 409,
    "RESOURCE_EXHAUSTED": 413,
    "UNAVAILABLE": 503,
}


def status_of(error: errors.EvalplaneError) -> int:
    return _STATUSES.get(error.status, 500)


async def posted_form(request: Request) -> dict[str, str]:
    guards.require_same_origin(request)
    async with asyncio.timeout(_FORM_SECONDS):
        return await guards.read_form(request)


def guarded(respond: Endpoint) -> Endpoint:
    async def endpoint(request: Request) -> Response:
        try:
            response = await respond(request)
        except errors.EvalplaneError as error:
            response = await page("error.html", status_of(error), error=error)
        except (ClientDisconnect, TimeoutError):
            response = Response(status_code=408)
        except Exception:
            log.exception("the page %s failed", url(request.scope["path"]))
            failure = errors.EvalplaneError("this page failed in the server, whose log says why")
            response = await page("error.html", 500, error=failure)
        for name, value in guards.HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return endpoint


def signed_in(api: Api, sessions: Sessions, view: Callable[..., Awaitable[Response]]) -> Endpoint:
    """`view` takes a Visit, and the path's parameters by name."""

    async def respond(request: Request) -> Response:
        session, is_post = guards.session_of(request), request.method == "POST"
        try:
            caller = await sessions.authenticate_session(session) if session else None
        except errors.Unauthenticated:
            caller = None
        if caller is None:
            return await _to_sign_in(request)
        form = await posted_form(request) if is_post else {}
        if is_post:
            guards.require_form_token(session, form.get("token", ""))
        visit = Visit(api, request, caller, form)
        try:
            return await view(visit, **request.path_params)
        except errors.EvalplaneError as error:
            back = guards.local_path(form["back"]) if "back" in form else None
            return await visit.show("error.html", status_of(error), error=error, back=back)

    return respond


async def _to_sign_in(request: Request) -> Response:
    if request.method == "POST":
        raise errors.Unauthenticated("you are not signed in, so nothing was done")
    query = {name: value for name, value in request.query_params.items() if name != "unseal"}
    wanted = guards.local_path(url(request.scope["path"], **query))
    if request.headers.get("sec-fetch-site") == "cross-site":
        # A link from a chat or a pull request comes without the strict cookie. A second request,
        # from a page of our own, has it.
        return await page("onward.html", target=wanted)
    return go_to(url("/sign-in", next=wanted if wanted != "/" else None))
