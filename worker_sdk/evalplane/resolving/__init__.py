"""Which version an app should use now, whatever state the server is in."""

from evalplane.resolving.resolution import Resolution, Source
from evalplane.resolving.resolver import Resolver

__all__ = ["Resolution", "Resolver", "Source"]
