"""The SDK's one way into the server package, which is loaded only when a name here is used."""

from importlib import import_module
from typing import TYPE_CHECKING

from evalplane.errors import EvalplaneError

__all__ = ["Listening", "ServerSettings", "backups", "embedded", "serve", "stats"]

if TYPE_CHECKING:
    from evalplane_server import backups, stats
    from evalplane_server.serving import Listening, ServerSettings, embedded, serve
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            if name in ("backups", "stats"):
                return import_module(f"evalplane_server.{name}")
            return getattr(import_module("evalplane_server.serving"), name)
        except ModuleNotFoundError as error:
            raise EvalplaneError(
                f"running a server here needs {error.name}; pip install 'evalplane[server]'"
            ) from None
