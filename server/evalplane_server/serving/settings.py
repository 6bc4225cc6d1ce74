import re
from dataclasses import dataclass, field
from pathlib import Path

from evalplane.connection import is_loopback, split_address
from evalplane.data_dir import DEFAULT_ADDRESS
from evalplane.errors import InvalidInput

SHORTEST_LEASE_SECONDS = 0.5
LONGEST_LEASE_SECONDS = 3600


@dataclass(frozen=True)
class ServerSettings:
    data_dir: Path
    listen: str = DEFAULT_ADDRESS
    http_listen: str | None = None
    any_http_port: bool = False  # when that of `http_listen` is taken
    database_url: str | None = field(default=None, repr=False)
    pgbouncer: bool = False
    notify_url: str | None = field(default=None, repr=False)
    lease_seconds: float = 30
    tls_cert: Path | None = None
    tls_key: Path | None = None
    insecure: bool = False
    new_admin_key: bool = False
    telemetry_endpoint: str | None = None
    metrics_token: str | None = field(default=None, repr=False)
    stop_delay_seconds: float = 0
    log_format: str = "text"
    log_level: str = "info"

    def __post_init__(self) -> None:
        if not SHORTEST_LEASE_SECONDS <= self.lease_seconds <= LONGEST_LEASE_SECONDS:
            raise InvalidInput(
                f"the lease is {self.lease_seconds:g} s; it must be from 0.5 s to 1 h"
            )
        if (self.pgbouncer or self.notify_url) and not self.database_url:
            raise InvalidInput("--pgbouncer and --notify-database need --database")
        if self.metrics_token and not re.fullmatch("[!-~]{16,}", self.metrics_token):
            raise InvalidInput(
                "EVALPLANE_METRICS_TOKEN must be 16 or more ASCII characters, with no spaces"
            )
        if (self.tls_cert is None) != (self.tls_key is None):
            raise InvalidInput("TLS needs both --tls-cert and --tls-key")
        for address in filter(None, (self.listen, self.http_listen)):
            if not (is_loopback(split_address(address)[0]) or self.tls_cert or self.insecure):
                raise InvalidInput(
                    f"{address} is not loopback, so keys would cross the network as plain text; "
                    "pass --tls-cert and --tls-key, or --insecure"
                )
