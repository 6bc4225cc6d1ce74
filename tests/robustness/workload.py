"""The client: it keeps experiments and rival proposals going, and notes what it was told."""

import asyncio
import itertools
import json
import random
import uuid

import grpc

from evalplane.v1 import experiments_pb2, proposals_pb2
from tests.robustness.checker import Orders
from tests.robustness.cluster import CONCURRENCY, SUBJECTS
from tests.support.raw import Api, item

ITEMS = 500
EXPERIMENTS_AT_ONCE = 4
CALL_SECONDS = 3
POLL_SECONDS = 0.4

DIRECT, THRIFTY, GENEROUS = SUBJECTS
# The first is what two looks take, so that any retry meets the budget.
RUN_BUDGETS = {THRIFTY: 100, GENEROUS: 1500}
GAINS = (0.4, 0.4, 0)

_POLICY = "[experiment]\nscore = 'correct'\nflat_alpha = true\ntimeout = '1m'\n[budget]\nruns = {}"
_OPTIONS = [("grpc.max_reconnect_backoff_ms", 500), ("grpc.enable_http_proxy", 0)]
_HALTED = (experiments_pb2.EXPERIMENT_STATE_CANCELLED, experiments_pb2.EXPERIMENT_STATE_PAUSED)


class Workload:
    def __init__(self, endpoints, seed):
        self.orders = Orders(CONCURRENCY)
        self.surprises = []  # statuses that no fault should cause
        self._finished_runs = {}
        self._random = random.Random(seed)
        self._apis = [Api(e, grpc.aio.insecure_channel(e.address, _OPTIONS)) for e in endpoints]

    @property
    def finished_runs(self):
        """Without the proposals'."""
        return sum(self._finished_runs.values())

    async def close(self):
        for api in self._apis:
            await api.channel.close()

    async def prepare(self):
        for subject in SUBJECTS:
            split = "SPLIT_DEV" if subject == DIRECT else "SPLIT_HOLDOUT"
            items = [item(n, split=split) for n in range(ITEMS)]
            await self._apis[0].import_items(items, subject.removeprefix("harness:"), subject)
            await self._start_afresh(subject)
        await self._create("CreateVersion", subject=DIRECT, content_json='{"gain": 0.1}')
        for subject, budget in RUN_BUDGETS.items():
            await self._call("SetPolicy", subject=subject, toml=_POLICY.format(budget))

    async def run(self, is_enough, trials):
        """Return when all that it started has ended."""

        async def repeat(job, argument):
            while not is_enough():
                await job(argument)

        async with asyncio.TaskGroup() as jobs:
            for _ in range(EXPERIMENTS_AT_ONCE):
                jobs.create_task(repeat(self._experiment, trials))
            for subject in RUN_BUDGETS:
                jobs.create_task(repeat(self._rival_proposals, subject))

    async def _experiment(self, trials):
        design = {"subject": DIRECT, "dataset": "direct", "candidate": "2", "baseline": "1"}
        created = await self._create(
            "CreateExperiment", **design, trials=trials, timeout={"seconds": 60}
        )
        experiment = created.experiment
        self.orders.planned_runs[experiment.id] = 2 * ITEMS * trials
        cancel_at = self._random.randrange(30)
        for poll in itertools.count():
            await asyncio.sleep(POLL_SECONDS)
            if poll == cancel_at:
                await self._call("CancelExperiment", id=experiment.id)
            experiment = (await self._call("GetExperiment", id=experiment.id)).experiment
            self._finished_runs[experiment.id] = experiment.finished_runs
            if experiment.state == experiments_pb2.EXPERIMENT_STATE_DONE:
                return
            if experiment.state in _HALTED:
                await self._call("ResumeExperiment", id=experiment.id)

    async def _rival_proposals(self, subject):
        """They race for one base, and the losers are merged onto the winner."""
        base = await self._start_afresh(subject)
        rivals = await asyncio.gather(
            *(self._propose(subject, base, f"skill{n}", gain) for n, gain in enumerate(GAINS))
        )
        while True:
            await asyncio.sleep(POLL_SECONDS)
            page = await self._call("ListProposals", subject=subject, page_size=len(rivals))
            states = {proposal.id: proposal.state for proposal in page.proposals}
            if proposals_pb2.PROPOSAL_STATE_GATHERING not in states.values():
                break
        # Or they would be merged onto the next base too.
        for proposal_id, state in states.items():
            if state == proposals_pb2.PROPOSAL_STATE_WAITING:
                await self._call("WithdrawProposal", id=proposal_id)

    async def _propose(self, subject, base, skill, gain):
        submitted = await self._create(
            "SubmitProposal",
            subject=subject,
            base_version_id=str(base),
            changes_json=json.dumps({skill: gain}),
            title=skill,
        )
        self.orders.run_budgets[submitted.proposal.id] = RUN_BUDGETS[subject]

    async def _start_afresh(self, subject):
        created = await self._create("CreateVersion", subject=subject, content_json="{}", live=True)
        self.orders.made_live.setdefault(subject, []).append(created.version.number)
        return created.version.number

    async def _create(self, rpc, **fields):
        return await self._call(rpc, request_id=uuid.uuid4().hex, **fields)

    async def _call(self, rpc, **fields):
        """Try any server until one answers."""
        while True:
            try:
                async with asyncio.timeout(CALL_SECONDS):
                    return await getattr(random.choice(self._apis), rpc)(**fields)
            except TimeoutError:
                continue
            except grpc.RpcError as failure:
                code = failure.code().name
                if (rpc, code) == ("WithdrawProposal", "FAILED_PRECONDITION"):
                    return None  # closed already, perhaps by an earlier try
                if code not in ("UNAVAILABLE", "CANCELLED"):
                    self.surprises.append(f"{rpc} ended with {code}: {failure.details()}")
                await asyncio.sleep(0.1)
