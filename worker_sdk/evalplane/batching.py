"""Cuts a sequence of messages into batches that fit a frame."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from evalplane import limits

T = TypeVar("T")


def by_bytes(
    elements: Iterable[T], size: Callable[[T], int], most: int = limits.BATCH_BYTES
) -> Iterator[list[T]]:
    """Yield batches of at most `most` bytes; a larger element travels alone."""
    batch: list[T] = []
    total = 0
    for element in elements:
        element_size = size(element)
        if batch and total + element_size > most:
            yield batch
            batch, total = [], 0
        batch.append(element)
        total += element_size
    if batch:
        yield batch
