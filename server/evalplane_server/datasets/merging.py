"""Merges a finished upload into its dataset, in set-based statements.

Every look-up goes from the upload to an index, so the time is linear in the upload's size even
when the planner has no statistics for it yet.
"""

from typing import Any

from sqlalchemy import (
    ColumnElement,
    FromClause,
    Insert,
    and_,
    delete,
    exists,
    func,
    insert,
    literal,
    select,
    true,
    update,
)

from evalplane.errors import InvalidInput, PermissionDenied
from evalplane.v1 import datasets_pb2 as pb
from evalplane_server.access import Role
from evalplane_server.datasets import catalog
from evalplane_server.datasets.intake import Intake
from evalplane_server.datasets.tables import input_splits, items, uploaded_items
from evalplane_server.db import Row, Transaction, among

_new = uploaded_items
_COPIED = [column.name for column in _new.c if column.name in items.c]


def merge(tx: Transaction, dataset: Row, upload_id: int, intake: Intake) -> pb.ItemChanges:
    """The dataset must be locked."""
    step = _Merge(tx, dataset, upload_id, intake)
    if not step.is_admin:
        step.keep_clear_of_required_items()
    # Inputs that are all new and distinct, as in most large imports, spare a look-up per item:
    # only by its id can such an item repeat or replace another.
    has_new_inputs = step.settle_splits() == intake.count
    if intake.has_ids or not has_new_inputs:
        step.drop_repeats()
    replaces_none = step.is_first or (has_new_inputs and not intake.has_ids)
    kept_split = 0 if has_new_inputs and replaces_none else step.adopt_settled_splits()
    inserted, replaced = (step.insert(), 0) if replaces_none else step.insert_and_retire()
    catalog.close_revision(tx, dataset)
    return pb.ItemChanges(
        added=inserted - replaced,
        replaced=replaced,
        unchanged=intake.count - inserted,
        kept_split=kept_split if step.is_admin else 0,
    )


class _Merge:
    def __init__(self, tx: Transaction, dataset: Row, upload_id: int, intake: Intake) -> None:
        self.is_admin = intake.caller.has(Role.ADMIN)
        self._last_before = tx.scalar(
            select(func.max(items.c.id)).where(items.c.dataset_id == dataset.id)
        )
        self.is_first = self._last_before is None
        self._tx = tx
        self._dataset = dataset
        self._intake = intake
        self._uploaded = _new.c.upload_id == upload_id

    def _current(self, old: FromClause = items) -> ColumnElement[bool]:
        """The dataset's item that an uploaded one would replace."""
        return and_(
            old.c.identity == _new.c.identity,
            old.c.dataset_id == self._dataset.id,
            old.c.retired_in.is_(None),
        )

    def keep_clear_of_required_items(self) -> None:
        changes_required = exists().where(
            self._current(),
            items.c.split == pb.SPLIT_DEV,
            items.c.required,
            items.c.content_hash != _new.c.content_hash,
        )
        places = select(_new.c.position, _new.c.line).where(self._uploaded, changes_required)
        if row := self._tx.first(places.limit(1)):
            raise PermissionDenied(
                f"{self._intake.place(*row)} would replace a required item, which takes an admin; "
                "nothing was added"
            )

    def drop_repeats(self) -> None:
        """Keep the first of equal items, and refuse items that would replace one another."""
        first = {"partition_by": _new.c.identity, "order_by": _new.c.position}
        compared = (_new.c.content_hash, _new.c.named_split, _new.c.required)
        ranked = (
            select(
                _new.c.position,
                _new.c.line,
                _new.c.label,
                func.first_value(_new.c.position).over(**first).label("first"),  # type: ignore[arg-type]
                and_(*(func.first_value(c).over(**first) == c for c in compared)).label("equal"),  # type: ignore[arg-type]
            )
            .where(self._uploaded)
            .subquery()
        )
        is_repeat = ranked.c.position != ranked.c.first
        repeats = self._tx.all(select(ranked).where(is_repeat).order_by(ranked.c.position))
        for repeat in repeats:
            if not repeat.equal:
                raise self._conflict(repeat)
        if repeats:
            self._tx.execute(
                delete(_new).where(self._uploaded, among(_new.c.position, "positions")),
                positions=[repeat.position for repeat in repeats],
            )

    def _conflict(self, repeat: Row) -> InvalidInput:
        line = self._tx.scalar(
            select(_new.c.line).where(self._uploaded, _new.c.position == repeat.first)
        )
        shared = "id" if repeat.label else "input"
        return InvalidInput(
            f"{self._intake.place(repeat.position, repeat.line)} has the same {shared} as "
            f"{self._intake.place(repeat.first, line)}, yet differs from it; remove one, or give "
            "each an id of its own; nothing was added"
        )

    def settle_splits(self) -> int:
        """Give each new input the split of the item it replaces, else the one it asks for.

        Return how many inputs are new.
        """
        inherited = select(func.max(items.c.split)).where(self._current()).scalar_subquery()
        # Without an id, an item replaces only one with the same input, which is not new then.
        inherits = self.is_admin and self._intake.has_ids and not self.is_first
        wanted = func.coalesce(inherited, _new.c.split) if inherits else _new.c.split
        # Where items with one input disagree, the holdout wins, being the higher number.
        settled = (
            select(
                _new.c.input_hash,
                literal(self._dataset.subject_id),
                func.max(wanted),
                literal(self._tx.now()),
            )
            .where(self._uploaded)
            .group_by(_new.c.input_hash)
            .order_by(_new.c.input_hash)
        )
        statement = self._tx.upsert(input_splits).from_select(list(input_splits.c), settled)
        return self._inserted(statement.on_conflict_do_nothing())

    def adopt_settled_splits(self) -> int:
        """Move uploaded items to their inputs' splits, and count those that had asked otherwise."""
        settled = (
            select(input_splits.c.split)
            .where(
                input_splits.c.input_hash == _new.c.input_hash,
                input_splits.c.subject_id == self._dataset.subject_id,
            )
            .scalar_subquery()
        )
        moved = update(_new).where(self._uploaded, _new.c.split != settled).values(split=settled)
        return self._tx.execute(moved).rowcount

    def insert(self, *only: ColumnElement[bool], **instead: ColumnElement[bool]) -> int:
        columns: dict[str, ColumnElement[Any]] = {name: _new.c[name] for name in _COPIED}
        columns |= {
            **instead,
            "dataset_id": literal(self._dataset.id),
            "added_in": literal(self._dataset.revision + 1),
        }
        incoming = select(*columns.values()).where(self._uploaded, *only).order_by(_new.c.position)
        if not self.is_admin:
            incoming = incoming.where(_new.c.split == pb.SPLIT_DEV)
        return self._inserted(insert(items).from_select(list(columns), incoming))

    def _inserted(self, statement: Insert) -> int:
        return self._tx.execute(statement.execution_options(preserve_rowcount=True)).rowcount

    def insert_and_retire(self) -> tuple[int, int]:
        """Insert the items that are new or differ, retire what they replace, and count both."""
        tx, revision = self._tx, self._dataset.revision + 1
        old = items.alias("earlier")
        # Below admin, the holdout's ids are not there: the same id can then be in both splits.
        may_touch = true() if self.is_admin else old.c.split == pb.SPLIT_DEV
        is_unchanged = (
            select(old.c.id)
            .where(
                self._current(old),
                old.c.content_hash == _new.c.content_hash,
                old.c.required | ~_new.c.required,
            )
            .limit(1)
            .scalar_subquery()
            .is_not(None)
        )
        was_required = (
            select(old.c.required).where(self._current(old), may_touch, old.c.required).limit(1)
        )
        required = _new.c.required | func.coalesce(was_required.scalar_subquery(), False)
        inserted = self.insert(~is_unchanged, required=required)

        added = items.alias("added")
        predecessor = select(func.min(old.c.id)).where(
            old.c.identity == added.c.identity,
            old.c.dataset_id == self._dataset.id,
            old.c.retired_in.is_(None),
            old.c.added_in < revision,
            may_touch,
        )
        in_same_split = predecessor.where(old.c.split == added.c.split)
        chosen = func.coalesce(in_same_split.scalar_subquery(), predecessor.scalar_subquery())
        replaced = select(chosen).where(
            added.c.dataset_id == self._dataset.id, added.c.id > self._last_before
        )
        retire = update(items).where(items.c.id.in_(replaced)).values(retired_in=revision)
        return inserted, tx.execute(retire).rowcount
