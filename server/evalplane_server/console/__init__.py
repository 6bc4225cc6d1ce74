"""The web console. Its pages make the same calls as a gRPC client, and draw the answers."""

from evalplane_server.console.routes import application

__all__ = ["application"]
