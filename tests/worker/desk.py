"""One subject on a real server."""

import json

import evalplane
from evalplane.worker import EvalWorker
from tests.worker.scripted_server import PATIENCE

SUBJECT = "harness:desk"


class Desk:
    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.plane = evalplane.Client(address=endpoint.address, api_key=endpoint.api_key)
        self.plane.create_version(SUBJECT, {})

    def experiment(self, inputs, **options):
        self.plane.import_items("cases", [{"input": one} for one in inputs], subject=SUBJECT)
        self.id = self.plane.create_experiment(SUBJECT, dataset="cases", candidate=1, **options).id

    def worker(self, run, kind=EvalWorker, **options):
        return kind(self.endpoint, subjects=[SUBJECT], run=run, **options)

    def runs(self):
        """Once the experiment has ended, by input."""
        self.plane.wait_for_experiment(self.id, timeout=PATIENCE)
        return {json.loads(run.item.input_json): run for run in self.plane.export_runs(self.id)}
