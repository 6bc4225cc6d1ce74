"""A proposal and a suite, each to its end."""

import shutil

from benchmarks import peers, plane, proposals
from benchmarks.wide.case import CLI, SYNC, Skipped, Step, step


def proposal(place, items):
    timing = proposals.through_every_look(place.client, items)
    yield Step("Items planned when it is submitted", SYNC, items, timing.submit)
    yield Step("Its runs, between the looks", SYNC, 2 * items, timing.runs)
    yield Step("Items judged in its looks", SYNC, items, sum(timing.looks))


def suite(place, trials):
    if not shutil.which("bwrap"):
        raise Skipped("install bubblewrap")
    options = f"--task counter --agent reference --trials {trials} --subject {plane.SUBJECT}"

    def run():
        folder = peers.ROOT / "examples" / "app_builder"
        plane.command(place.client, "suite", "run", folder, *options.split())
        (experiment,) = place.client.list_experiments()
        return plane.count(place.client.list_runs(experiment.id, status="completed"))

    yield step("Trials of a suite's task", CLI, trials, run)
