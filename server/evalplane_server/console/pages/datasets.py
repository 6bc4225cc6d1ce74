"""Datasets and their items, and what the forms that add an item share."""

from collections.abc import Sequence

from starlette.responses import Response

from evalplane import json_text
from evalplane.v1 import datasets_pb2 as pb
from evalplane_server.console.visit import Visit, go_to, url

_PAGE = 50


async def show_all(visit: Visit) -> Response:
    request = pb.ListDatasetsRequest(include_archived=True, page_token=visit.asked("page"))
    return await visit.show("datasets.html", listed=await visit.ask(request))


async def show(visit: Visit, name: str) -> Response:
    dataset = (await visit.ask(pb.GetDatasetRequest(dataset=name))).dataset
    is_holdout, listed = visit.asked("split") == "holdout", None
    if visit.unseals or not is_holdout:
        request = pb.ListItemsRequest(
            dataset=name,
            split=pb.SPLIT_HOLDOUT if is_holdout else pb.SPLIT_DEV,
            tag=visit.asked("tag"),
            unseal=visit.unseals,
            page_size=_PAGE,
            page_token=visit.asked("page"),
        )
        listed = await visit.ask(request)
    return await visit.show("dataset.html", dataset=dataset, is_holdout=is_holdout, listed=listed)


async def open_datasets(visit: Visit) -> Sequence[pb.Dataset]:
    return list((await visit.ask(pb.ListDatasetsRequest(page_size=200))).datasets)


def expected_json(visit: Visit) -> str | None:
    if not (typed := visit.form.get("expected")):
        return None
    return typed if visit.form.get("is_json") else json_text.dump(typed, "the expected value")


def after_adding(dataset: pb.Dataset, changes: pb.ItemChanges) -> Response:
    done = "added" if changes.added else "replaced" if changes.replaced else "unchanged"
    return go_to(url(f"/datasets/{dataset.name}", done=done))
