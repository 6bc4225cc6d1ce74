"""Datasets and their items."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalplane import batching
from evalplane.client.transport import Transport, new_request_id
from evalplane.client.words import value_for
from evalplane.free_text import storable
from evalplane.v1 import datasets_pb2 as pb
from evalplane.v1.datasets_pb2_grpc import DatasetServiceStub

if TYPE_CHECKING:
    from evalplane.item_files import Columns

Rows = Iterable[Mapping[str, Any] | pb.NewItem]


class DatasetCalls(Transport):
    @property
    def _datasets(self) -> DatasetServiceStub:
        return DatasetServiceStub(self._channel)

    def create_dataset(self, name: str, *, subject: str, holdout_fraction: float = 0) -> pb.Dataset:
        request = pb.CreateDatasetRequest(
            name=name,
            subject=subject,
            holdout_fraction=holdout_fraction,
            request_id=new_request_id(),
        )
        return self._call(self._datasets.CreateDataset, request).dataset

    def get_dataset(self, dataset: str) -> pb.Dataset:
        return self._call(self._datasets.GetDataset, pb.GetDatasetRequest(dataset=dataset)).dataset

    def list_datasets(
        self, *, subject: str | None = None, include_archived: bool = False
    ) -> Iterator[pb.Dataset]:
        """Newest first."""
        request = pb.ListDatasetsRequest(subject=subject or "", include_archived=include_archived)
        return self._list(self._datasets.ListDatasets, request, lambda page: page.datasets)

    def archive_dataset(self, dataset: str, *, restore: bool = False) -> pb.Dataset:
        """Close a dataset to new items and experiments, or with `restore` open it again."""
        request = pb.ArchiveDatasetRequest(dataset=dataset, restore=restore)
        return self._call(self._datasets.ArchiveDataset, request).dataset

    def add_items(self, dataset: str, items: Rows) -> pb.AddItemsResponse:
        """Add all of the items or none, in one message. `import_items` takes any number.

        Each is a dict with `input`, and perhaps `expected`, `id`, `split` and `tags`.
        """
        request = pb.AddItemsRequest(
            dataset=dataset, items=_new_items(items), request_id=new_request_id()
        )
        return self._call(self._datasets.AddItems, request)

    def import_items(
        self,
        dataset: str,
        items: Rows,
        *,
        subject: str | None = None,
        holdout_fraction: float | None = None,
        source: str = "",
    ) -> pb.ImportItemsResponse:
        """Stream items in, all or none. With `subject`, a missing dataset is created."""
        target = pb.ImportTarget(
            dataset=dataset,
            subject=subject or "",
            holdout_fraction=holdout_fraction,
            source=storable(source),
            request_id=new_request_id(),
        )

        def requests() -> Iterator[pb.ImportItemsRequest]:
            yield pb.ImportItemsRequest(target=target)
            for batch in batching.by_bytes(_new_items(items), pb.NewItem.ByteSize):
                yield pb.ImportItemsRequest(items=batch)
            yield pb.ImportItemsRequest(last=True)

        return self._upload(self._datasets.ImportItems, requests())

    def import_dataset(
        self,
        path: str | os.PathLike[str],
        *,
        name: str,
        subject: str | None = None,
        columns: "Columns | None" = None,
        holdout_fraction: float | None = None,
        format: str | None = None,
        encoding: str | None = None,
        on_progress: Callable[[int], None] | None = None,
        on_note: Callable[[str], None] | None = None,
    ) -> pb.ImportItemsResponse:
        """Import a JSON Lines, JSON, CSV or TSV file. `on_progress` is told the bytes read."""
        from evalplane.item_files import Columns, read_items  # an app that only resolves needs none

        items = read_items(
            Path(path),
            columns or Columns(),
            format=format,
            encoding=encoding,
            on_progress=on_progress,
            on_note=on_note,
        )
        return self.import_items(
            name, items, subject=subject, holdout_fraction=holdout_fraction, source=str(path)
        )

    def list_items(
        self,
        dataset: str,
        *,
        split: str | None = None,
        tag: str | None = None,
        unseal: bool = False,
    ) -> Iterator[pb.Item]:
        """In the order added. The holdout is left out without `unseal`, which is audited."""
        request = pb.ListItemsRequest(
            dataset=dataset, split=split_named(split), tag=tag or "", unseal=unseal
        )
        return self._list(self._datasets.ListItems, request, lambda page: page.items)

    def export_items(
        self, dataset: str, *, split: str | None = None, unseal: bool = False
    ) -> Iterator[pb.Item]:
        """Every item, as the dataset stood when the call began."""
        request = pb.ExportItemsRequest(dataset=dataset, split=split_named(split), unseal=unseal)
        for batch in self._download(self._datasets.ExportItems, request):
            yield from batch.items

    def archive_items(self, dataset: str, numbers: Iterable[int]) -> pb.Dataset:
        """Take items out of the dataset. Earlier experiments keep theirs."""
        request = pb.UpdateItemsRequest(dataset=dataset, items=numbers, archive=True)
        return self._call(self._datasets.UpdateItems, request).dataset

    def require_items(
        self, dataset: str, numbers: Iterable[int], *, required: bool = True
    ) -> pb.Dataset:
        request = pb.UpdateItemsRequest(dataset=dataset, items=numbers, required=required)
        return self._call(self._datasets.UpdateItems, request).dataset


def split_named(word: str | None) -> pb.Split.ValueType:
    return pb.Split.ValueType(value_for(pb.Split.DESCRIPTOR, word, "split"))


def _new_items(rows: Rows) -> Iterator[pb.NewItem]:
    from evalplane.item_files import item_from_mapping

    for position, row in enumerate(rows, 1):
        yield row if isinstance(row, pb.NewItem) else item_from_mapping(row, f"item {position}")
