"""Binds the server's port."""

import socket
import ssl

import grpc

from evalplane.connection import join_address, split_address
from evalplane.errors import InvalidInput, WrongState
from evalplane_server.serving.settings import ServerSettings

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def bind(server: grpc.aio.Server, settings: ServerSettings) -> str:
    """Return the address at which a client on this machine reaches the server."""
    host, port = split_address(settings.listen)
    wanted, credentials = join_address(host, port), _credentials(settings)
    try:
        # gRPC would say why it cannot bind only in its own log.
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
        if credentials:
            port = server.add_secure_port(wanted, credentials)
        else:
            port = server.add_insecure_port(wanted)
    except (OSError, RuntimeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise WrongState(
            f"cannot listen on {wanted}: {cause}; choose another address with --listen"
        ) from None
    address = join_address(_LOOPBACK_OF.get(host, host), port)
    if credentials:
        return f"grpcs://{address}"
    return f"grpc://{address}" if settings.insecure else address


def _credentials(settings: ServerSettings) -> grpc.ServerCredentials | None:
    if not (settings.tls_cert and settings.tls_key):
        return None
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert, settings.tls_key)
    except OSError as error:
        raise InvalidInput(
            f"{settings.tls_cert} and {settings.tls_key} are no PEM certificate and key: {error}"
        ) from None
    pair = (settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())
    return grpc.ssl_server_credentials([pair])
