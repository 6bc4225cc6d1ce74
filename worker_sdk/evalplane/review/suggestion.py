"""A model's reply, read as a change to the live version."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from evalplane.client import Client
from evalplane.errors import InvalidInput
from evalplane.free_text import quoted, storable
from evalplane.scorers.matching import parse_json_reply
from evalplane.v1.proposals_pb2 import FieldChange
from evalplane.v1.versions_pb2 import Version

_REASON_CHARACTERS = 2_000


@dataclass(frozen=True)
class Suggestion:
    title: str
    reason: str
    addresses: list[str]
    changes: Any
    candidate: Any


def read_suggestion(
    plane: Client, live: Version, reply: str, failure_ids: Collection[str]
) -> Suggestion:
    """Raises InvalidInput, in words for the model, unless the reply makes a new candidate."""
    try:
        said = parse_json_reply(reply)
    except (ValueError, RecursionError):
        said = None
    if not isinstance(said, dict):
        raise InvalidInput(f"the reply is not a JSON object: {quoted(reply)}")
    title, reason, cited, changes = map(said.get, ("title", "reason", "addresses", "changes"))
    if not isinstance(title, str) or changes is None:
        raise InvalidInput('the reply needs a "title", which is text, and "changes"')
    content = json.loads(live.content_json)
    change: dict[str, Any] = {"changes" if isinstance(content, dict) else "candidate": changes}
    # A dry run has the server apply the patch, and refuse one that changes nothing.
    answer = plane.submit_proposal(
        live.subject, **change, title=title, base_version_id=live.id, dry_run=True
    )
    if answer.existed:
        raise InvalidInput(f"this change was proposed before, as proposal {answer.proposal.id}")
    return Suggestion(
        title=answer.proposal.title,
        reason=storable(reason, _REASON_CHARACTERS) if isinstance(reason, str) else "",
        addresses=[id for id in failure_ids if isinstance(cited, list) and id in cited],
        changes=changes,
        candidate=_after(content, answer.proposal.diff),
    )


def _after(content: Any, diff: Iterable[FieldChange]) -> Any:
    root = {"": content}
    for change in diff:
        *parents, key = ["", *change.path]
        holder = root
        for parent in parents:
            holder = holder[parent]
        if change.HasField("after_json"):
            holder[key] = json.loads(change.after_json)
        else:
            del holder[key]
    return root[""]
