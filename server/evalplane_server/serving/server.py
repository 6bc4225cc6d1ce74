"""The running server: its services, its background passes, and the order in which it stops."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass, field
from pathlib import Path

import grpc
from grpc_health.v1.health import SERVICE_NAME as HEALTH_SERVICE
from grpc_reflection.v1alpha import reflection

from evalplane import limits
from evalplane.data_dir import DataDir
from evalplane.errors import Unavailable
from evalplane_server.access import keys, retries, sign_ins
from evalplane_server.access.servicer import ProjectServicer
from evalplane_server.background import every, wait_for
from evalplane_server.datasets import importing
from evalplane_server.datasets.servicer import DatasetServicer
from evalplane_server.db import Database, Transaction, moved, open_database
from evalplane_server.experiments import demand, preparing
from evalplane_server.experiments.servicer import ExperimentServicer
from evalplane_server.leases import expiry
from evalplane_server.leases.conversation import Conversations
from evalplane_server.leases.dispatcher import Dispatcher
from evalplane_server.leases.servicer import LeaseServicer
from evalplane_server.policies.servicer import PolicyServicer
from evalplane_server.proposals import decider
from evalplane_server.proposals.servicer import ProposalServicer
from evalplane_server.resolving.servicer import ResolveServicer
from evalplane_server.retention import pruning
from evalplane_server.retention.servicer import RetentionServicer
from evalplane_server.serving import health, home, port
from evalplane_server.serving.admission import Admission
from evalplane_server.serving.calls import Calls, Servicer
from evalplane_server.serving.gauges import Gauges
from evalplane_server.serving.health import Health
from evalplane_server.serving.settings import ServerSettings
from evalplane_server.serving.telemetry import exporting
from evalplane_server.traces.servicer import OtlpServicer, TraceServicer
from evalplane_server.trials import sessions
from evalplane_server.trials.servicer import FeedbackServicer
from evalplane_server.versions.servicer import VersionServicer
from evalplane_server.webhooks import sending
from evalplane_server.webhooks.servicer import WebhookServicer

STOP_GRACE_SECONDS = 5

_OPTIONS = (
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", limits.FRAME_BYTES),
    # A fixed window, or gRPC would buffer megabytes for each call that waits for its turn.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 256 * 1024),
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
)


@dataclass(frozen=True)
class Listening:
    address: str
    http_url: str | None
    database: str
    admin_key_file: Path | None
    admin_key: str | None = field(repr=False)
    sign_in_link: str | None = field(repr=False)


@contextlib.asynccontextmanager
async def running(
    settings: ServerSettings, hurry: asyncio.Event | None = None
) -> AsyncIterator[Listening]:
    """On leaving, it is unready for the stop delay or until `hurry` is set, and then drains."""
    data_dir, lease = DataDir(settings.data_dir), settings.lease_seconds
    if not settings.database_url:
        moved.check_still_here(data_dir.database_file)
    async with contextlib.AsyncExitStack() as stack:
        telemetry = stack.enter_context(
            exporting(settings.telemetry_endpoint, is_scraped=bool(settings.http_listen))
        )
        opening = open_database(
            settings.database_url, data_dir.database_file, settings.pgbouncer, settings.notify_url
        )
        db = await stack.enter_async_context(opening)
        admin_key = await db.write(home.admin_secret, data_dir, settings.new_admin_key)
        db.on_commit = telemetry.commits.record
        admission, status = Admission(db), Health(db)
        gauges = Gauges(db, status, telemetry.meter)
        stack.enter_context(db.signals.subscribed(keys.REVOCATIONS, admission.forget_keys))
        calls, dispatcher = Calls(db, admission, telemetry), Dispatcher(db, telemetry.meter)
        conversations = Conversations(db, dispatcher, lease)
        server = grpc.aio.server(options=_OPTIONS)
        bound, http_url = None, None
        if settings.http_listen:
            bound, http_url = port.bind_http(settings.http_listen, settings)
            stack.enter_context(bound)
        await _register(server, calls, status, _servicers(db, conversations, http_url))
        address = port.bind_grpc(server, settings)
        loops = [
            dispatcher.run(),
            expiry.run(db, lease, telemetry.meter),
            every(demand.PATIENCE_SECONDS / 8, dispatcher.note_demand),
        ]
        if settings.telemetry_endpoint:
            loops.append(every(15, gauges.refresh))  # a scrape does that by itself
        await stack.enter_async_context(_in_background(db, calls, status, loops))
        await server.start()
        try:
            link = None
            if bound:
                from evalplane_server.serving import http, monitoring  # slow to import

                metrics = monitoring.metrics(
                    db, admission, settings.metrics_token, gauges, telemetry.exposition
                )
                app = http.application(db, admission, calls, [*monitoring.probes(status), metrics])
                await stack.enter_async_context(http.listening(app, bound, settings))
                if admin_key:
                    with contextlib.suppress(Unavailable):  # a full disk must not stop the start
                        link = f"{http_url}{await db.write(_sign_in_path, admin_key)}"
            key_file = data_dir.admin_key_file if admin_key else None
            yield Listening(address, http_url, db.name, key_file, admin_key, link)
            await status.begin_stopping()
            if hurry:
                await wait_for(hurry, settings.stop_delay_seconds)
        finally:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(STOP_GRACE_SECONDS):
                    await conversations.drain()
            calls.end_watches()
            await server.stop(STOP_GRACE_SECONDS)


def _sign_in_path(tx: Transaction, key: str) -> str:
    return sign_ins.create_link(tx, keys.authenticate(tx, key))


def _servicers(db: Database, conversations: Conversations, http_url: str | None) -> list[Servicer]:
    return [
        ProjectServicer(db, http_url),
        VersionServicer(db),
        DatasetServicer(db),
        ExperimentServicer(db),
        LeaseServicer(db, conversations),
        PolicyServicer(db),
        ProposalServicer(db),
        ResolveServicer(db),
        TraceServicer(db),
        OtlpServicer(db),
        FeedbackServicer(db),
        WebhookServicer(db),
        RetentionServicer(db),
    ]


async def _register(
    server: grpc.aio.Server, calls: Calls, status: Health, servicers: list[Servicer]
) -> None:
    server.add_generic_rpc_handlers([calls.handler(servicer) for servicer in servicers])
    names = [servicer.service.full_name for servicer in servicers]
    await status.offer(server, names)
    reflection.enable_server_reflection([*names, HEALTH_SERVICE, reflection.SERVICE_NAME], server)


@contextlib.asynccontextmanager
async def _in_background(
    db: Database, calls: Calls, status: Health, own_loops: list[Coroutine[None, None, None]]
) -> AsyncIterator[None]:
    revocation = asyncio.Event()
    loops = [
        *own_loops,
        decider.run(db),
        sending.run(db),
        preparing.run(db),
        every(health.PROBE_SECONDS, status.probe),
        every(2, calls.end_revoked, revocation),
        every(600, lambda: db.write(_tidy)),
        every(600, lambda: pruning.clear_remains(db)),
    ]
    with db.signals.subscribed(keys.REVOCATIONS, revocation.set):
        tasks = [asyncio.create_task(loop) for loop in loops]
        status.depend_on(tasks)
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


def _tidy(tx: Transaction) -> None:
    retries.forget_old_answers(tx)
    importing.discard_abandoned(tx)
    demand.forget_old(tx)
    sessions.forget_old(tx)
    expiry.forget_old_streams(tx)
