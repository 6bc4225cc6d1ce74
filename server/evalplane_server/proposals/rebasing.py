"""Follows the live version: evidence against an old base says nothing of the new one."""

from evalplane import json_text
from evalplane.errors import InvalidInput
from evalplane.v1 import proposals_pb2 as pb
from evalplane_server import subjects
from evalplane_server.proposals import changes, evidence
from evalplane_server.proposals.dossier import Dossier
from evalplane_server.versions import catalog as versions


def follow_live(dossier: Dossier) -> bool:
    """Merge an open proposal onto the live version if that has moved, and say whether it had."""
    row, live, by = dossier.row, dossier.subject.live_version, dossier.gates
    if not dossier.is_open or row.live_seen == live:
        return False
    dossier.stop_experiment()
    dossier.change(live_seen=live)
    live_content = dossier.content(live)
    try:
        content = changes.merged(
            dossier.content(row.base), dossier.content(row.candidate), live_content
        )
        content_json = json_text.dump(content, "the merged version")
    except changes.Conflict as field:
        _wait(dossier, f"it also changes {field}")
        return True
    except InvalidInput as fault:
        _wait(dossier, str(fault))
        return True

    if changes.same(content, live_content):
        reason = f"the live version, {live}, already has this change"
        dossier.move(by, pb.PROPOSAL_STATE_ALREADY_LIVE, "close", reason)
        return True
    if live != row.base:
        note = f"proposal {row.id} merged onto version {live}"
        candidate = versions.add(dossier.tx, by, dossier.subject, content_json, note)
        dossier.subject = subjects.lock(dossier.tx, row.subject_id)
        change = changes.fingerprint(row.subject_id, live, content)
        dossier.change(base=live, candidate=candidate, change=change)
    reason = f"version {live} went live, so it gathers fresh evidence on that"
    dossier.move(by, pb.PROPOSAL_STATE_GATHERING, "rebase", reason)
    evidence.gather(dossier)
    return True


def _wait(dossier: Dossier, cause: str) -> None:
    live = dossier.subject.live_version
    reason = (
        f"conflict: version {live} went live, and {cause}; "
        f"withdraw this proposal, and submit one on version {live}"
    )
    dossier.move(dossier.gates, pb.PROPOSAL_STATE_WAITING, "conflict", reason)
