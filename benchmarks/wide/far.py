"""The busiest calls, over slow links."""

import evalplane
from benchmarks import plane, workload
from benchmarks.wide import lists, runs, sessions, traces
from benchmarks.wide.proxy import delayed
from tests.support.postgres import free_port

SERVER_ROUND_TRIP, DATABASE_ROUND_TRIP = 0.020, 0.002


def busiest(place, size):
    few = max(size // 250, 1)
    yield from sessions.in_a_trial(place, {1: few, workload.CONCURRENCY: 20 * few})
    yield from runs.shaped(place, size)
    yield from lists.of_proposals(place, max(few // 2, 1), earlier=1)
    yield from traces.ingest(place, 20 * few)


def from_the_server(place, size):
    endpoint = place.client.endpoint
    with (
        delayed(port_of(endpoint.address), SERVER_ROUND_TRIP) as port,
        delayed(port_of(place.http_address), SERVER_ROUND_TRIP) as http_port,
        evalplane.Client(f"127.0.0.1:{port}", endpoint.api_key) as client,
    ):
        far = place._replace(client=client, http_address=f"127.0.0.1:{http_port}")
        yield from busiest(far, size)


def from_the_database(place, size):
    postgres, http = place.postgres, f"127.0.0.1:{free_port()}"
    with delayed(postgres.port, DATABASE_ROUND_TRIP) as port:
        url = postgres.new_database().replace(f":{postgres.port}/", f":{port}/")
        with plane.fresh_server(url, "--http-listen", http) as (client, _):
            yield from busiest(place._replace(client=client, http_address=http), size)


def port_of(address):
    return int(address.rpartition(":")[2])
