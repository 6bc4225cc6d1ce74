"""Signing in and out, and unsealing."""

from starlette.requests import Request
from starlette.responses import Response

from evalplane.errors import PermissionDenied, Unauthenticated
from evalplane_server.access import Role
from evalplane_server.console import guards
from evalplane_server.console.api import Sessions
from evalplane_server.console.endpoints import posted_form, status_of
from evalplane_server.console.visit import Visit, go_to, page


async def show_form(request: Request) -> Response:
    """A link is spent by a click, or a chat's preview of it would spend it."""
    asked = request.query_params
    return await page(
        "sign_in.html", link=asked.get("link", ""), next=guards.local_path(asked.get("next", ""))
    )


async def sign_in(sessions: Sessions, request: Request) -> Response:
    form = await posted_form(request)
    target = guards.local_path(form.get("next", ""))
    try:
        if "link" in form:
            session = await sessions.sign_in_with_link(form["link"])
        else:
            session = await sessions.sign_in_with_key(form.get("key", "").strip())
    except (Unauthenticated, PermissionDenied) as error:
        refusal = str(error).removesuffix("; check EVALPLANE_API_KEY")
        return await page("sign_in.html", status_of(error), link="", next=target, refusal=refusal)
    if earlier := guards.session_of(request):
        await sessions.sign_out(earlier)
    response = go_to(target)
    guards.set_session(request, response, session)
    return response


async def sign_out(sessions: Sessions, visit: Visit) -> Response:
    await sessions.sign_out(visit.session)
    response = go_to("/sign-in")
    guards.set_session(visit.request, response, "")
    return response


async def unseal(visit: Visit) -> Response:
    visit.caller.require(Role.ADMIN, to="unseal a holdout")
    target = guards.local_path(visit.form.get("back", ""))
    ticket = guards.unseal_ticket(visit.session)
    return go_to(f"{target}{'&' if '?' in target else '?'}unseal={ticket}")
