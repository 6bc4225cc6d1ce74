"""Binds the server's ports."""

import socket
import ssl

import grpc

from evalplane.connection import join_address, split_address
from evalplane.errors import InvalidInput, WrongState
from evalplane_server.serving.settings import ServerSettings

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def bind_grpc(server: grpc.aio.Server, settings: ServerSettings) -> str:
    """Return the address at which a client on this machine reaches the server."""
    host, port = split_address(settings.listen)
    wanted, credentials = join_address(host, port), _credentials(settings)
    _socket(settings.listen, "--listen").close()  # gRPC would say why it cannot only in its log
    try:
        port = (
            server.add_secure_port(wanted, credentials)
            if credentials
            else server.add_insecure_port(wanted)
        )
    except RuntimeError:
        raise WrongState(f"cannot listen on {wanted}; choose another with --listen") from None
    scheme = "grpcs://" if credentials else "grpc://" if settings.insecure else ""
    return scheme + _local_address(host, port)


def bind_http(address: str, settings: ServerSettings) -> tuple[socket.socket, str]:
    host, _ = split_address(address)
    try:
        bound = _socket(address, "--http-listen")
    except WrongState:
        if not settings.any_http_port:
            raise
        bound = _socket(join_address(host, 0), "--http-listen")
    local = _local_address(host, bound.getsockname()[1])
    return bound, f"{'https' if settings.tls_cert else 'http'}://{local}"


def _socket(address: str, option: str) -> socket.socket:
    host, port = split_address(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise WrongState(
            f"cannot listen on {address}: {cause}; choose another with {option}"
        ) from None


def _local_address(host: str, port: int) -> str:
    return join_address(_LOOPBACK_OF.get(host, host), port)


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
