"""Keyset paging. A token is the last row's unique key."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from sqlalchemy import BigInteger, ColumnElement, Select, and_, case, false, literal, true

from evalplane import batching
from evalplane.errors import InvalidInput

T = TypeVar("T")
Query = TypeVar("Query", bound=Select[*tuple[Any, ...]])

DEFAULT_SIZE = 100
LARGEST_SIZE = 1000


class PagedRequest(Protocol):
    page_size: int
    page_token: str


def unindexed(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """All of them, tested row by row, so that they draw the planner to no other index."""
    return case((and_(true(), *conditions), true()), else_=false())


@dataclass(frozen=True)
class Page:
    size: int = LARGEST_SIZE
    after: tuple[int, ...] = ()

    @classmethod
    def of(cls, request: PagedRequest, key_parts: int = 1) -> "Page":
        if request.page_size < 0:
            raise InvalidInput(f"page_size is {request.page_size}; it must be 0 or more")
        size = min(request.page_size or DEFAULT_SIZE, LARGEST_SIZE)
        return cls.following(request.page_token, size, key_parts)

    @classmethod
    def following(cls, token: str, size: int = LARGEST_SIZE, key_parts: int = 1) -> "Page":
        parts = token.split(".") if token else []
        if parts and (
            len(parts) != key_parts or not all(re.fullmatch("[0-9]{1,18}", p) for p in parts)
        ):
            raise InvalidInput("page_token is not one that this list gave; start again without it")
        return cls(size, tuple(map(int, parts)))

    def narrow(self, query: Query, key: ColumnElement[Any], newest_first: bool = False) -> Query:
        """Order by `key` and take this page, and one row more to tell whether it is the last."""
        if self.after:
            last = literal(self.after[-1], BigInteger)
            query = query.where(key < last if newest_first else key > last)
        return query.order_by(key.desc() if newest_first else key).limit(self.size + 1)

    def along(
        self, query: Query, first: ColumnElement[Any], value: object, key: ColumnElement[Any]
    ) -> Query:
        """Newest first where `first` is `value`, by an index from `first` to `key`.

        Told of an equality, a planner may walk the whole table in the key's order, hoping to meet
        enough rows soon. A list of two keeps `first` in the order, which only that index gives.
        """
        query = query.where(first.in_([value, value])).order_by(first.desc())
        return self.narrow(query, key, newest_first=True)

    def cut(
        self,
        rows: Sequence[T],
        token: Callable[[T], object],
        size: Callable[[T], int] | None = None,
    ) -> tuple[Sequence[T], str]:
        """Return the rows that fit the page, by count and by bytes, and the next page's token."""
        kept = rows[: self.size]
        if size and kept:
            kept = next(batching.by_bytes(kept, size))
        return kept, str(token(kept[-1])) if len(kept) < len(rows) else ""
