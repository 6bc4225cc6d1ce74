"""Which version an app should use now, whatever state the server is in."""

from evalplane.resolving.resolution import Resolution, Source
from evalplane.resolving.resolver import Resolver
from evalplane.resolving.sticky_keys import wire_key

__all__ = ["Resolution", "Resolver", "Source", "wire_key"]
