"""Puts the concepts together as one gRPC server."""

from evalplane_server.serving.lifetime import embedded, serve
from evalplane_server.serving.server import Listening
from evalplane_server.serving.settings import ServerSettings

__all__ = ["Listening", "ServerSettings", "embedded", "serve"]
