"""The HTTP addresses for whoever runs the server: /livez, /readyz and /metrics."""

import asyncio
import hmac
from collections.abc import Callable

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from evalplane import errors
from evalplane_server.access import Role, keys, projects
from evalplane_server.db import Database
from evalplane_server.serving import gauges
from evalplane_server.serving.admission import Admission
from evalplane_server.serving.health import Health

_WHO = (
    "the metrics cover every project, so they take the token in EVALPLANE_METRICS_TOKEN, or an "
    f'admin key of the project "{projects.DEFAULT}", as `authorization: Bearer TOKEN`'
)


def probes(health: Health) -> list[Route]:
    async def live(_: Request) -> Response:
        return _verdict(health.why_not_live)

    async def ready(_: Request) -> Response:
        return _verdict(health.why_not_ready)

    return [Route("/livez", live), Route("/readyz", ready)]


def metrics(
    db: Database,
    admission: Admission,
    token: str | None,
    figures: gauges.Gauges,
    exposition: Callable[[], bytes],
) -> Route:
    async def check(authorization: str) -> None:
        """The token needs no database, so it works through an outage."""
        if token and hmac.compare_digest(keys.bearer(authorization).encode(), token.encode()):
            return
        caller = await admission.authenticate(authorization)
        project = (await db.read(projects.get, caller)).project
        if not caller.has(Role.ADMIN) or project.name != projects.DEFAULT:
            raise errors.PermissionDenied

    async def scrape(request: Request) -> Response:
        try:
            checking = check(request.headers.get("authorization", ""))
            async with asyncio.timeout(gauges.PATIENCE_SECONDS):
                await checking
        except errors.Unauthenticated:
            return PlainTextResponse(_WHO, 401, {"www-authenticate": "Bearer"})
        except errors.PermissionDenied:
            return PlainTextResponse(_WHO, 403)
        except (errors.Unavailable, TimeoutError):
            return _verdict("the database does not answer, so no key can be checked")
        await figures.refresh()
        return Response(exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return Route("/metrics", scrape)


def _verdict(problem: str | None) -> Response:
    return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)
