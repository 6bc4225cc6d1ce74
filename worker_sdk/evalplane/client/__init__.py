"""The clients. Each noun's calls have a module, and `Client` gathers them."""

from evalplane.client.asynchronous import AsyncClient
from evalplane.client.blocking import Client

__all__ = ["AsyncClient", "Client"]
