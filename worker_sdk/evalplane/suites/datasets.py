"""A task is an item, and the required tier is an item's `required` mark."""

from collections.abc import Sequence

from evalplane import json_text
from evalplane.client import Client
from evalplane.suites.tasks import Task
from evalplane.suites.trials import item_input
from evalplane.v1 import datasets_pb2 as pb

_TAG = "suite-task"


def import_tasks(
    plane: Client, tasks: Sequence[Task], *, dataset: str, subject: str, holdout: bool = False
) -> pb.Dataset:
    """Make the dataset's tasks these tasks, in these tiers. Its other items are left alone."""
    items = [
        pb.NewItem(
            id=task.name,
            input_json=json_text.dump(item_input(task), f"the task {task.name}"),
            split=pb.SPLIT_HOLDOUT if holdout else pb.SPLIT_UNSPECIFIED,
            tags=[_TAG],
            required=task.tier == "required",
        )
        for task in tasks
    ]
    imported = plane.import_items(dataset, items, subject=subject).dataset
    # An import neither takes an item out nor takes its mark off.
    stored = list(plane.list_items(dataset, tag=_TAG, unseal=bool(imported.holdout_items)))
    tiers = {task.name: task.tier for task in tasks}
    if moved := [
        each.number for each in stored if each.required and tiers.get(each.id) == "frontier"
    ]:
        imported = plane.require_items(dataset, moved, required=False)
    if removed := [each.number for each in stored if each.id not in tiers]:
        imported = plane.archive_items(dataset, removed)
    return imported
