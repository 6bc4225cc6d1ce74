"""Names the code that a worker runs, so that a report can say when revisions were mixed."""

import hashlib
import os
import subprocess
from pathlib import Path


def find_code_revision() -> str:
    """EVALPLANE_CODE_REVISION, else `COMMIT` or `COMMIT+CHANGES` from git, else empty."""
    if revision := os.environ.get("EVALPLANE_CODE_REVISION", "").strip():
        return revision
    try:
        root, commit = os.fsdecode(_git(".", "rev-parse", "--show-toplevel", "HEAD")).splitlines()
        changes = _git(root, "diff", "--no-ext-diff", "--no-color", "--full-index", "HEAD", "--")
        # Of untracked files only code counts: logs and results come and go as workers run.
        new_files = _git(root, "ls-files", "--others", "--exclude-standard", "-z", "--", "*.py")
    except (OSError, ValueError, subprocess.SubprocessError):
        return ""
    if not changes and not new_files:
        return commit[:12]
    digest = hashlib.sha256(changes + new_files)
    for name in new_files.split(b"\0")[:-1]:
        path = Path(root, os.fsdecode(name))
        if os.access(path, os.R_OK) and path.is_file():
            digest.update(path.read_bytes())
    return f"{commit[:12]}+{digest.hexdigest()[:8]}"


def _git(directory: str, *arguments: str) -> bytes:
    command = ["git", "--no-optional-locks", "-C", directory, *arguments]
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=5
    ).stdout
