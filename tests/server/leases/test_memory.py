"""A server commits from its memory of an experiment only while that memory is true."""

import asyncio
import contextlib
import dataclasses

import pytest
from sqlalchemy import event, select

from evalplane.data_dir import DataDir
from evalplane.v1.experiments_pb2 import EXPERIMENT_STATE_CANCELLED
from evalplane.v1.leases_pb2 import Hello, RunResult
from evalplane_server.db import open_database
from evalplane_server.experiments import lifecycle
from evalplane_server.experiments.tables import experiments, open_runs, runs
from evalplane_server.leases import submissions, terms
from evalplane_server.leases.exchange import Order, commit
from evalplane_server.leases.memory import Memory
from evalplane_server.serving import ServerSettings, embedded
from tests.support.raw import SUBJECT, Api

FIRST, SECOND = 1, 2


class Server:
    """What a dispatcher does, for one worker."""

    def __init__(self, db, holder):
        self.db, self.holder, self.memories = db, holder, {}

    async def exchange(self, finished=(), wants=None):
        orders = {id: Order(wants=[(self.holder, n)]) for id, n in (wants or {}).items()}
        for key in finished:
            result = RunResult(claim=submissions.claim_id(key), output_json='"ok"')
            order = orders.setdefault(key[0], Order())
            order.results.append((self.holder, [submissions.accept(result)]))
        for id, order in orders.items():
            order.subject, order.memory = SUBJECT, self.memories.get(id)
        receipt = await commit(self.db, orders)
        for id, progress in receipt.progress.items():
            self.memories[id] = progress.ledger.memory(self.memories.get(id))
        return receipt.deliveries[self.holder.stream_id]

    async def numbers_in(self, table):
        keys = select(table.c.experiment_id, table.c.number)
        return sorted(map(tuple, await self.db.read(lambda tx: tx.all(keys))))


@pytest.fixture
async def servers(tmp_path, database_url):
    settings = ServerSettings(tmp_path, database_url=database_url)
    with embedded(settings) as endpoint, contextlib.closing(Api(endpoint)) as api:
        assert [api.experiment(20).id for _ in range(2)] == [FIRST, SECOND]
    async with open_database(database_url, DataDir(tmp_path).database_file) as db:
        project = await db.read(lambda tx: tx.scalar(select(experiments.c.project_id)))
        hellos = (Hello(worker_id=name, subjects=[SUBJECT]) for name in "ab")
        yield [Server(db, (await db.write(terms.admit, project, h, 60)).holder) for h in hellos]


def cancel(tx, experiment_id):
    lifecycle.end_early(
        tx, lifecycle.lock(tx, experiment_id), EXPERIMENT_STATE_CANCELLED, "cancelled"
    )


async def test_results_and_their_replacements_take_no_lock_and_no_read_of_claims(servers):
    server, _ = servers
    held = (await server.exchange(wants={FIRST: 2, SECOND: 2})).claims
    statements = []
    engine = await server.db.write(lambda tx: tx.connection.engine)
    owner = getattr(engine, "_proxied", engine)
    event.listen(owner, "before_cursor_execute", lambda *call: statements.append(call[2]))

    delivery = await server.exchange(held, wants={FIRST: 1})

    assert (len(delivery.frame.ack.stored), delivery.claims) == (4, [(FIRST, 2, 1)])
    assert statements
    assert not [sql for sql in statements if "claimed_at" in sql.partition("RETURNING")[2]]
    assert await server.numbers_in(runs) == [key[:2] for key in held]
    assert await server.numbers_in(open_runs) == [(FIRST, 2)]


async def test_two_servers_never_hand_out_the_same_run(servers):
    async def claim_all(server):
        claims = []
        while granted := (await server.exchange(wants={FIRST: 1, SECOND: 1})).claims:
            claims += granted
        return claims

    one, other = await asyncio.gather(*map(claim_all, servers))

    assert sorted(one + other) == [(id, n, 1) for id in (FIRST, SECOND) for n in range(20)]


async def test_remembered_claim_that_has_ended_is_refused_and_its_neighbour_is_stored(servers):
    server, _ = servers
    ended, standing = (await server.exchange(wants={FIRST: 1, SECOND: 1})).claims
    await server.db.write(cancel, FIRST)

    delivery = await server.exchange([ended, standing], wants={FIRST: 1})

    assert [submissions.key_of(each.claim) for each in delivery.frame.ack.refused] == [ended]
    assert not delivery.claims
    assert await server.numbers_in(runs) == [standing[:2]]


async def test_claims_are_forgotten_once_another_has_changed_the_experiment(servers):
    server, _ = servers
    (ended,) = (await server.exchange(wants={FIRST: 1})).claims
    await server.db.write(terms.leave, server.holder)
    await server.exchange(wants={FIRST: 1})

    assert (await server.exchange([ended])).frame.ack.refused
    assert await server.numbers_in(runs) == []


async def test_claim_is_dated_by_the_database_when_this_machine_has_slept(servers):
    server, _ = servers
    row = await server.db.write(lifecycle.lock, FIRST)
    memory = Memory.of(row)
    server.memories[FIRST] = dataclasses.replace(memory, clock_offset=memory.clock_offset - 3600)

    await server.exchange(wants={FIRST: 1})

    assert await server.db.read(lambda tx: tx.scalar(select(open_runs.c.claimed_at))) >= row.now
