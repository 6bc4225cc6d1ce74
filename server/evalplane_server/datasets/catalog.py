"""Making, finding and archiving datasets."""

from sqlalchemy import bindparam, func, select, update

from evalplane.errors import AlreadyExists, InvalidInput, NotFound, WrongState
from evalplane.v1 import datasets_pb2 as pb
from evalplane_server import subjects
from evalplane_server.access import Caller, audit, retries
from evalplane_server.datasets.tables import datasets, items
from evalplane_server.db import NOW, Row, Transaction
from evalplane_server.fields import check_name, timestamp
from evalplane_server.paging import Page

_WITH_SUBJECT = select(datasets, subjects.subjects.c.name.label("subject")).join(subjects.subjects)
_NAMED = (datasets.c.project_id == bindparam("project")) & (datasets.c.name == bindparam("name"))
_LOOK_UP = _WITH_SUBJECT.where(_NAMED)
_LOCK_SUBJECT = _LOOK_UP.with_for_update(of=subjects.subjects, key_share=True)


def look_up(tx: Transaction, project_id: int, name: str) -> Row | None:
    return tx.first(_LOOK_UP, project=project_id, name=check_name(name, "dataset"))


def find(tx: Transaction, project_id: int, name: str) -> Row:
    if row := look_up(tx, project_id, name):
        return row
    raise NotFound(f'there is no dataset "{name}"; see `evalplane dataset list`')


def most_recent(tx: Transaction, subject_id: int) -> Row | None:
    usable = _WITH_SUBJECT.where(datasets.c.subject_id == subject_id, ~datasets.c.archived)
    return tx.first(usable.order_by(datasets.c.id.desc()).limit(1))


def lock(tx: Transaction, project_id: int, name: str) -> Row:
    """Find a dataset, and keep its subject's items as they are until the transaction ends."""
    tx.execute(_LOCK_SUBJECT, project=project_id, name=check_name(name, "dataset"))
    return find(tx, project_id, name)  # as it is now, after any wait


def check_usable(dataset: Row, subject: str) -> None:
    if subject and subject != dataset.subject:
        raise InvalidInput(f'the dataset "{dataset.name}" belongs to {dataset.subject}')
    if dataset.archived:
        raise WrongState(f'the dataset "{dataset.name}" is archived; restore it first')


def check_fraction(fraction: float) -> float:
    if not 0 <= fraction <= 1:
        raise InvalidInput(f"the holdout fraction is {fraction:g}; it must be from 0 to 1")
    return fraction


def add(tx: Transaction, project_id: int, name: str, subject: str, fraction: float) -> bool:
    """Make an empty dataset, and say whether its name was free."""
    statement = tx.upsert(datasets).values(
        project_id=project_id,
        name=check_name(name, "dataset"),
        holdout_fraction=check_fraction(fraction),
        subject_id=subjects.ensure(tx, project_id, subject).id,
        revision=0,
        dev_items=0,
        holdout_items=0,
        archived=False,
        created_at=NOW,
    )
    return bool(tx.first(statement.on_conflict_do_nothing().returning(datasets.c.id)))


def create(
    tx: Transaction, caller: Caller, request: pb.CreateDatasetRequest
) -> pb.CreateDatasetResponse:
    def first_time() -> pb.CreateDatasetResponse:
        if not add(tx, caller.project_id, request.name, request.subject, request.holdout_fraction):
            raise AlreadyExists(
                f'the dataset "{request.name}" exists; add items to it, or choose another name'
            )
        return pb.CreateDatasetResponse(dataset=get(tx, caller.project_id, request.name))

    return retries.once(tx, caller, request, pb.CreateDatasetResponse, first_time)


def get(tx: Transaction, project_id: int, name: str) -> pb.Dataset:
    return _message(find(tx, project_id, name))


def list_datasets(
    tx: Transaction, project_id: int, request: pb.ListDatasetsRequest
) -> pb.ListDatasetsResponse:
    query = _WITH_SUBJECT.where(datasets.c.project_id == project_id)
    if request.subject:
        subject = subjects.find(tx, project_id, request.subject)
        query = query.where(datasets.c.subject_id == subject.id)
    if not request.include_archived:
        query = query.where(~datasets.c.archived)
    page = Page.of(request)
    rows = tx.all(page.narrow(query, datasets.c.id, newest_first=True))
    rows, token = page.cut(rows, lambda row: row.id)
    return pb.ListDatasetsResponse(datasets=map(_message, rows), next_page_token=token)


def archive(tx: Transaction, caller: Caller, request: pb.ArchiveDatasetRequest) -> pb.Dataset:
    dataset = lock(tx, caller.project_id, request.dataset)
    change(tx, dataset, archived=not request.restore)
    action = "dataset.restore" if request.restore else "dataset.archive"
    audit.record(tx, caller, action, f"dataset {dataset.name}")
    return get(tx, caller.project_id, dataset.name)


def change(tx: Transaction, dataset: Row, **values: object) -> None:
    tx.execute(update(datasets).where(datasets.c.id == dataset.id).values(values))


def close_revision(tx: Transaction, dataset: Row) -> None:
    """Publish the items added or retired in a locked dataset's next revision."""
    current = (items.c.dataset_id == dataset.id) & items.c.retired_in.is_(None)
    counts = tx.mapping(select(items.c.split, func.count()).where(current).group_by(items.c.split))
    change(
        tx,
        dataset,
        revision=dataset.revision + 1,
        dev_items=counts.get(pb.SPLIT_DEV, 0),
        holdout_items=counts.get(pb.SPLIT_HOLDOUT, 0),
    )


def _message(row: Row) -> pb.Dataset:
    return pb.Dataset(
        name=row.name,
        subject=row.subject,
        holdout_fraction=row.holdout_fraction,
        dev_items=row.dev_items,
        holdout_items=row.holdout_items,
        archived=row.archived,
        created_at=timestamp(row.created_at),
    )
