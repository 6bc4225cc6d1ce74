"""The SDK's one way into the server package, which is loaded only when a name here is used."""

from typing import TYPE_CHECKING

from evalplane.errors import EvalplaneError

__all__ = ["Listening", "ServerSettings", "embedded", "serve", "stats"]

if TYPE_CHECKING:
    from evalplane_server import stats
    from evalplane_server.serving import Listening, ServerSettings, embedded, serve
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            import evalplane_server.serving
            import evalplane_server.stats
        except ModuleNotFoundError as error:
            raise EvalplaneError(
                f"running a server here needs {error.name}; pip install 'evalplane[server]'"
            ) from None
        return getattr(evalplane_server if name == "stats" else evalplane_server.serving, name)
