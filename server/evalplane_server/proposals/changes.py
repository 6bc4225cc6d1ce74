"""Patching, comparing and merging versions' content. No I/O."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalplane.json_text import canonical

Path = tuple[str, ...]

ABSENT: Any = object()


class Difference(NamedTuple):
    path: Path
    before: Any
    after: Any


class Conflict(Exception):
    def __init__(self, path: Path) -> None:
        super().__init__(dotted(path))


def dotted(path: Path) -> str:
    return ".".join(path) or "the whole content"


def same(one: Any, other: Any) -> bool:
    if one is ABSENT or other is ABSENT:
        return one is other
    return canonical(one) == canonical(other)


def fingerprint(subject_id: int, base: int, candidate: Any) -> bytes:
    return hashlib.sha256(f"{subject_id} {base} {canonical(candidate)}".encode()).digest()


def patched(content: Any, patch: Any) -> Any:
    """A JSON merge patch, as in RFC 7396."""
    if not isinstance(patch, dict):
        return patch
    result = dict(content) if isinstance(content, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = patched(result.get(key), value)
    return result


def differences(before: Any, after: Any, path: Path = ()) -> Iterator[Difference]:
    """Objects are compared key by key; anything else, lists too, as a whole."""
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from differences(before.get(key, ABSENT), after.get(key, ABSENT), (*path, key))
    elif not same(before, after):
        yield Difference(path, before, after)


def merged(
    base: Any, candidate: Any, live: Any, path: Path = (), candidate_wins: bool = False
) -> Any:
    """The live content with the candidate's changes. Raises Conflict where both changed a field."""
    old = {} if base is ABSENT else base
    if all(isinstance(side, dict) for side in (old, candidate, live)):
        fields = {
            key: merged(
                old.get(key, ABSENT),
                candidate.get(key, ABSENT),
                live.get(key, ABSENT),
                (*path, key),
                candidate_wins,
            )
            for key in live | candidate
        }
        return {key: value for key, value in fields.items() if value is not ABSENT}
    if same(candidate, base) or same(candidate, live):
        return live
    if same(live, base) or candidate_wins:
        return candidate
    raise Conflict(path)


def touches(before: Any, after: Any, field: str) -> bool:
    """Whether a dotted field differs. Inside a list, any change to the list counts."""
    return not same(list(_values_at(before, field)), list(_values_at(after, field)))


def _values_at(content: Any, field: str, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(content, list):
        yield path, content
    elif isinstance(content, dict):
        # A key may have dots of its own.
        for key in sorted(content):
            if key == field:
                yield (*path, key), content[key]
            elif field.startswith(f"{key}."):
                yield from _values_at(content[key], field[len(key) + 1 :], (*path, key))
