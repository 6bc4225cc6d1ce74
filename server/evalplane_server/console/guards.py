"""What keeps a browser's session from other sites.

DNS rebinding needs no guard: nothing is shown without the cookie, and a browser sends that only
to the host name that set it.
"""

import hmac
import re
import time
from urllib.parse import parse_qsl

from starlette.requests import Request
from starlette.responses import Response

from evalplane.errors import InvalidInput, LimitExceeded, PermissionDenied
from evalplane_server.access.sign_ins import SESSION_SECONDS

UNSEALED_SECONDS = 10 * 60
FORM_BYTES = 256 * 1024

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}

_CROSS_SITE = "this form did not come from the console; reload the page and send it again"
_LOCAL_PATH = re.compile(r"/(?![/\\])[!-\[\]-~]{0,2000}")


def session_of(request: Request) -> str:
    return request.cookies.get(_cookie_name(request), "")


def set_session(request: Request, response: Response, session: str) -> None:
    """An empty session takes the cookie away."""
    response.set_cookie(
        _cookie_name(request),
        session,
        max_age=SESSION_SECONDS if session else 0,
        secure=_is_https(request),
        httponly=True,
        samesite="strict",
    )


def _cookie_name(request: Request) -> str:
    if _is_https(request):
        return "__Host-evalplane"
    # Cookies ignore ports, so two servers on one machine would sign each other's user out.
    port = re.search(r":([0-9]{1,5})$", request.headers.get("host", ""))
    return f"evalplane-{port[1] if port else 80}"


def _is_https(request: Request) -> bool:
    # A forged header only makes the cookie stricter.
    forwarded = request.headers.get("x-forwarded-proto", "").partition(",")[0].strip()
    return "https" in (request.scope["scheme"], forwarded)


def require_same_origin(request: Request) -> None:
    """SameSite is not enough: every port of a host, and every sibling host, is the same site."""
    if site := request.headers.get("sec-fetch-site"):
        is_ours = site == "same-origin"
    else:
        origin = request.headers.get("origin", "")
        is_ours = bool(origin) and origin.partition("://")[2] == request.headers.get("host")
    if not is_ours:
        raise PermissionDenied(_CROSS_SITE)


def form_token(session: str) -> str:
    return _signature(session, "form")


def require_form_token(session: str, token: str) -> None:
    if not hmac.compare_digest(form_token(session).encode(), token.encode()):
        raise PermissionDenied(_CROSS_SITE)


def unseal_ticket(session: str) -> str:
    """Put in a URL by a form, so that no link that somebody sends can unseal."""
    return _ticket(session, int(time.time()) + UNSEALED_SECONDS)


def is_unseal_ticket(session: str, ticket: str) -> bool:
    found = re.fullmatch(r"([0-9]{1,12})\.[0-9a-f]{32}", ticket)
    if not found or int(found[1]) < time.time():
        return False
    return hmac.compare_digest(_ticket(session, int(found[1])), ticket)


def _ticket(session: str, until: int) -> str:
    return f"{until}.{_signature(session, f'unseal {until}')}"


def _signature(session: str, purpose: str) -> str:
    return hmac.new(session.encode(), purpose.encode(), "sha256").hexdigest()[:32]


def local_path(target: str) -> str:
    """Where to go next, if that is a page of this console."""
    return target if _LOCAL_PATH.fullmatch(target) else "/"


async def read_form(request: Request) -> dict[str, str]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > FORM_BYTES:
            raise LimitExceeded(f"a form may have {FORM_BYTES // 1024} KiB; use the command line")
    try:
        fields = parse_qsl(body.decode(), max_num_fields=20)
    except ValueError:
        raise InvalidInput("the form is damaged; reload the page and send it again") from None
    return {name: value.replace("\r\n", "\n") for name, value in fields}
