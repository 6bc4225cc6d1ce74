import json
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from evalplane import embedding
from evalplane.cli import options
from evalplane.cli.commands.database import DATABASE_URL
from evalplane.cli.terminal import say
from evalplane.connection import is_loopback, split_address
from evalplane.data_dir import DEFAULT_ADDRESS, DataDir

DEFAULT_HTTP_ADDRESS = "127.0.0.1:7421"


class LogFormat(StrEnum):
    text = "text"
    json = "json"


class LogLevel(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


def command(
    data_dir: Annotated[
        Path, typer.Option(metavar="DIR", help="Holds the admin key and the SQLite database.")
    ] = DataDir.path,
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help=f"Default: {DEFAULT_ADDRESS}. Beyond loopback, needs TLS or --insecure.",
        ),
    ] = None,
    http_listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="The console, and OTLP over HTTP. Default, unless --listen is given: "
            f"{DEFAULT_HTTP_ADDRESS}, or any free port if that is taken.",
        ),
    ] = None,
    database: Annotated[str | None, DATABASE_URL] = None,
    pgbouncer: Annotated[
        bool, typer.Option("--pgbouncer", help="The database is behind a transaction pool.")
    ] = False,
    notify_database: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="EVALPLANE_NOTIFY_DATABASE",
            help="With --pgbouncer, a direct URL, to hear other servers without polling.",
        ),
    ] = None,
    lease: Annotated[
        str, typer.Option(metavar="DURATION", help="How long a silent worker keeps its runs.")
    ] = "30s",
    tls_cert: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The certificate chain, as PEM.")
    ] = None,
    tls_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its private key, as PEM.")
    ] = None,
    insecure: Annotated[
        bool, typer.Option("--insecure", help="Allow plain text beyond loopback.")
    ] = False,
    new_admin_key: Annotated[
        bool, typer.Option("--new-admin-key", help="Write a new admin key, as when it is lost.")
    ] = False,
    telemetry: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Send the server's own spans and metrics, by OTLP/gRPC."),
    ] = None,
    stop_delay: Annotated[
        str,
        typer.Option(metavar="DURATION", help="Once told to stop, serve on this long, unready."),
    ] = "0s",
    log_format: Annotated[LogFormat, typer.Option(envvar="EVALPLANE_LOG_FORMAT")] = LogFormat.text,
    log_level: Annotated[
        LogLevel, typer.Option(envvar="EVALPLANE_LOG_LEVEL", case_sensitive=False)
    ] = LogLevel.info,
    as_json: options.Json = False,
) -> None:
    """Run a server until Ctrl-C or SIGTERM."""

    def announce(listening: "embedding.Listening") -> None:
        key_file = listening.admin_key_file and str(listening.admin_key_file)
        # Output that is no terminal may be a log, whose readers must not become admins from afar.
        is_local = not http_listen or is_loopback(split_address(http_listen)[0])
        link = listening.sign_in_link if is_local or sys.stdout.isatty() else None
        if as_json:
            where = {"address": listening.address, "database": listening.database}
            console = {"http_url": listening.http_url, "sign_in_link": link}
            say(json.dumps(where | console | {"admin_key_file": key_file}))
            return
        say(f"Listening on {listening.address}")
        if listening.http_url:
            say(f"OTLP over HTTP: {listening.http_url}/v1/traces")
        say(f"Database: {listening.database}")
        if key_file:
            say(f"Admin key: {key_file}")
        if link:
            say(f"Console: {link}")
            say("That link signs you in once, within 15 minutes; `evalplane console` prints more.")
        else:
            say(f"Console: {listening.http_url or 'off; --http-listen HOST:PORT opens it'}")

    lease_seconds = options.seconds(lease, "--lease")
    settings = embedding.ServerSettings(
        data_dir=data_dir,
        listen=listen or DEFAULT_ADDRESS,
        # Whoever chooses the addresses gets no port that they did not name.
        http_listen=http_listen or (None if listen else DEFAULT_HTTP_ADDRESS),
        any_http_port=not http_listen,
        telemetry_endpoint=telemetry,
        database_url=database,
        pgbouncer=pgbouncer,
        notify_url=notify_database,
        lease_seconds=lease_seconds,
        tls_cert=tls_cert,
        tls_key=tls_key,
        insecure=insecure,
        new_admin_key=new_admin_key,
        metrics_token=os.environ.get("EVALPLANE_METRICS_TOKEN"),  # no option, which `ps` would show
        stop_delay_seconds=options.seconds(stop_delay, "--stop-delay"),
        log_format=log_format,
        log_level=log_level,
    )
    embedding.serve(settings, announce)
