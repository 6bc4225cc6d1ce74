"""Checks new items and hashes them, before the database sees any."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from evalplane import json_text
from evalplane.errors import InvalidInput, PermissionDenied
from evalplane.free_text import check_label
from evalplane.v1 import datasets_pb2 as pb
from evalplane_server.access import Caller, Role
from evalplane_server.access.seal import check_split
from evalplane_server.datasets.canonical import canonical
from evalplane_server.datasets.items import pack_tags
from evalplane_server.fields import json_body

# More than a batch of the smallest items has.
MOST_ITEMS_PER_MESSAGE = 1_000_000


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


@dataclass
class Intake:
    """One import's items, in order. Their hashes are stored, so the method must never change."""

    caller: Caller
    source: str
    holdout_fraction: float
    count: int = 0
    has_ids: bool = False
    body_hash: "hashlib._Hash" = field(default_factory=hashlib.sha256)

    def rows(self, upload_id: int, new_items: Sequence[pb.NewItem]) -> list[tuple[Any, ...]]:
        """The next rows of `uploaded_items`."""
        if len(new_items) > MOST_ITEMS_PER_MESSAGE:
            raise InvalidInput(
                f"a message may have {MOST_ITEMS_PER_MESSAGE:,} items; stream them in several"
            )
        is_admin = self.caller.has(Role.ADMIN)
        rows = []
        for item in new_items:
            self.count += 1
            try:
                rows.append((upload_id, self.count, item.line, *self._columns(item, is_admin)))
            except (InvalidInput, PermissionDenied) as fault:
                raise type(fault)(
                    f"{self.place(self.count, item.line)}: {fault}; nothing was added"
                ) from None
        return rows

    def place(self, position: int, line: int) -> str:
        return f"{self.source} line {line}".lstrip() if line else f"item {position}"

    def _columns(self, item: pb.NewItem, is_admin: bool) -> tuple[Any, ...]:
        named_split, required, label = item.split, item.required, item.id
        if not is_admin and (required or named_split == pb.SPLIT_HOLDOUT):
            self.caller.require(Role.ADMIN, to="add a holdout item or a required one")
        input_json = json_body(item, "input_body", "the input")
        if input_json is None:
            raise InvalidInput("the item has no input")
        expected_json = json_body(item, "expected_body", "the expected value")
        tags = pack_tags(item.tags)
        size = json_text.size(f"{label}{tags}{input_json}{expected_json or ''}")
        json_text.check_size(size, "the item")

        input_hash = _hash(canonical(input_json, "the input"))
        expected = b""
        if expected_json is not None:
            expected = canonical(expected_json, "the expected value")
        identity = input_hash
        if label:
            identity, self.has_ids = _hash(f"id {check_label(label, 'the id')}".encode()), True
        content_hash = _hash(f"{input_hash.hex()}{tags}\n".encode() + expected)
        self.body_hash.update(b"%b%b%d%d" % (identity, content_hash, named_split, required))

        if named_split:
            split = check_split(named_split)
        elif is_admin and int.from_bytes(input_hash[:8]) < self.holdout_fraction * 2**64:
            split = pb.SPLIT_HOLDOUT
        else:
            split = pb.SPLIT_DEV
        draw = int.from_bytes(input_hash[8:12]) >> 1
        return (
            *(named_split, split, required, identity, input_hash, content_hash, draw, size),
            *(label, tags, input_json, expected_json),
        )
