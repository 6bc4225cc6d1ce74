"""Every address of the console."""

from starlette.routing import Router
from starlette.types import ASGIApp

from evalplane_server.console.api import Api, Sessions


def application(api: Api, sessions: Sessions) -> ASGIApp:
    return Router([], redirect_slashes=False)
