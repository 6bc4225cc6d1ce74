"""The change that `--changes` or `--candidate` names, and the proposal that was made of it."""

import json
from typing import Any

import typer

from evalplane.cli.files import name_of, read_json
from evalplane.client import Client
from evalplane.errors import InvalidInput, NotFound
from evalplane.json_text import canonical
from evalplane.v1.proposals_pb2 import Proposal


def read_change(changes: str | None, candidate: str | None) -> dict[str, Any]:
    """The file's content, as the argument that `Client.propose` takes."""
    if candidate and not changes:
        return {"candidate": read_json(candidate)}
    if candidate or not changes:
        raise typer.BadParameter("give either --changes FILE or --candidate FILE")
    patch = read_json(changes)
    if not isinstance(patch, dict):
        raise InvalidInput(
            f"{name_of(changes)} must hold a JSON object of the fields to change; "
            "--candidate takes a whole content"
        )
    return {"changes": patch}


def find_proposal(plane: Client, subject: str, change: dict[str, Any]) -> Proposal | None:
    """The proposal of this change on the live version, or None if that has the change already."""
    live = plane.get_version(subject)
    content = json.loads(live.content_json)
    if "changes" in change:
        is_live = _has_patch(content, change["changes"])
    else:
        is_live = canonical(content) == canonical(change["candidate"])
    if is_live:
        return None
    answer = plane.submit_proposal(subject, **change, title="A look-up", dry_run=True)
    if not answer.existed:
        raise NotFound(
            f"nobody has proposed this change to {live.id}; "
            "`evalplane propose` submits it, and `evalplane proposal list` shows the others"
        )
    return answer.proposal


def _has_patch(content: Any, patch: Any) -> bool:
    if not isinstance(patch, dict):
        return canonical(content) == canonical(patch)
    return isinstance(content, dict) and all(
        key not in content if value is None else _has_patch(content.get(key), value)
        for key, value in patch.items()
    )
