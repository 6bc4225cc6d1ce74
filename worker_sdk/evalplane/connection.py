"""Where the server is, the channel to it, and its statuses as errors."""

import contextlib
import ipaddress
import os
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

import grpc

from evalplane import errors, limits
from evalplane.data_dir import DEFAULT_ADDRESS, DataDir
from evalplane.free_text import quoted

_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", limits.FRAME_BYTES),
    ("grpc.max_send_message_length", limits.FRAME_BYTES),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.min_reconnect_backoff_ms", 5_000),  # despite its name, the time allowed to connect
    ("grpc.max_reconnect_backoff_ms", 1_000),
    # A shared pool would hand a new channel the backoff of an old one.
    ("grpc.use_local_subchannel_pool", 1),
)
_ANY_REPLICA = '{"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": true}}]}'


@dataclass(frozen=True)
class Endpoint:
    """A server and the key to it.

    `HOST:PORT` is plain text on loopback and TLS elsewhere. `grpc://` and `grpcs://` choose.
    Several replicas' addresses may stand between commas; a channel takes any one that answers.
    """

    address: str
    api_key: str = field(repr=False)

    @classmethod
    def find(cls, address: str | None = None, api_key: str | None = None) -> "Endpoint":
        """Take the arguments, else the environment, else what `serve` left in `.evalplane`."""
        local = DataDir()
        address = (
            address
            or os.environ.get("EVALPLANE_ADDRESS")
            or _read(local.address_file)
            or DEFAULT_ADDRESS
        ).strip()
        api_key = api_key or os.environ.get("EVALPLANE_API_KEY")
        # The local admin key never leaves this machine unasked.
        if not api_key and all(is_loopback(host) for host, _ in _places(address)):
            api_key = _read(local.admin_key_file)
        if not api_key:
            raise errors.Unauthenticated(
                f"no key for the server at {address}; "
                "set EVALPLANE_API_KEY, or start `evalplane serve` in this directory"
            )
        api_key = api_key.strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise errors.Unauthenticated("the key has characters that no key has; copy it again")
        return cls(address, api_key)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.api_key}"),)

    def open_channel(self) -> grpc.Channel:
        places = _places(self.address)
        target, local = join_address(*places[0]), all(is_loopback(host) for host, _ in places)
        options: list[tuple[str, object]] = [*_CHANNEL_OPTIONS]
        options.append(("grpc.enable_http_proxy", int(not local and len(places) == 1)))
        if places[1:] and (found := _looked_up(places)):
            options += [("grpc.default_authority", target), ("grpc.service_config", _ANY_REPLICA)]
            target = f"ipv6:{','.join(found)}"
        schemes = {one.strip().rpartition("://")[0] for one in self.address.split(",")} - {""}
        scheme = ",".join(schemes) or ("grpc" if local else "grpcs")
        if scheme == "grpc":
            return grpc.insecure_channel(target, options)
        if scheme != "grpcs":
            raise errors.InvalidInput(
                f"the address {quoted(self.address)} must start with grpc://, grpcs:// or the host"
            )
        return grpc.secure_channel(target, grpc.ssl_channel_credentials(_trusted_roots()), options)

    def explain(self, failure: grpc.RpcError) -> errors.EvalplaneError:
        """Turn a failed call into the error that the server raised, or say that it is away."""
        status, details = failure.code().name, failure.details() or ""
        from_server = errors.SERVER_MARK in dict(cast(Any, failure.trailing_metadata()) or ())
        if status in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED") and not from_server:
            cause = details.rpartition(": ")[2] or status.lower()
            return errors.Unavailable(
                f"cannot reach the server at {self.address} ({cause}); "
                "start it with `evalplane serve`, or set EVALPLANE_ADDRESS"
            )
        kinds = {kind.status: kind for kind in errors.EvalplaneError.__subclasses__()}
        return kinds.get(status, errors.EvalplaneError)(details or status.lower())


def _places(addresses: str) -> list[tuple[str, int]]:
    return [split_address(address.strip()) for address in addresses.split(",")]


def _looked_up(places: list[tuple[str, int]]) -> list[str]:
    """gRPC takes a list only of IP addresses, and of one family."""
    found = []
    for host, port in places:
        with contextlib.suppress(OSError, UnicodeError):
            for *_, (ip, *_) in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
                found.append(join_address(f"{ip}" if ":" in f"{ip}" else f"::ffff:{ip}", port))
    return found


def split_address(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.hostname and parts.port is not None:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise errors.InvalidInput(
        f"the address {quoted(address)} must be HOST:PORT, such as {DEFAULT_ADDRESS}"
    )


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _trusted_roots() -> bytes | None:
    path = os.environ.get("EVALPLANE_CA_FILE")
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        raise errors.InvalidInput(f"cannot read EVALPLANE_CA_FILE: {error}") from None


def _read(path: Path) -> str | None:
    try:
        return path.read_text().strip()
    except OSError:
        return None
