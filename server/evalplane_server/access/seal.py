"""The holdout's seal. Every query that reads items, or what runs made of them, takes a Sight."""

from dataclasses import dataclass

from evalplane.errors import InvalidInput, PermissionDenied
from evalplane.v1.datasets_pb2 import SPLIT_DEV, SPLIT_HOLDOUT, SPLIT_UNSPECIFIED, Split
from evalplane_server.access import audit
from evalplane_server.access.callers import Caller, Role
from evalplane_server.db import Database

# An aggregate over fewer holdout items says too much about each one.
FEWEST_ITEMS_SHOWN = 10


@dataclass(frozen=True)
class Sight:
    """What one request may see. Only `grant` makes an unsealed one."""

    project_id: int
    unsealed: bool = False

    def sees(self, split: int) -> bool:
        return split == SPLIT_DEV or self.unsealed

    def require(self, split: int, what: str) -> None:
        if not self.sees(split):
            raise PermissionDenied(
                f"{what} are sealed, being of a holdout; an admin can ask for them with unseal "
                "(--unseal), which is audited"
            )

    def splits(self, asked: int) -> list[int]:
        """The splits to read for a request that may leave its split unspecified."""
        if check_split(asked) == SPLIT_UNSPECIFIED:
            return [split for split in (SPLIT_DEV, SPLIT_HOLDOUT) if self.sees(split)]
        self.require(asked, "these items")
        return [asked]


async def grant(db: Database, caller: Caller, unseal: bool, target: str, reading: str) -> Sight:
    """An unsealing is in the audit log before anything is read."""
    if unseal:
        caller.require(Role.ADMIN, to="unseal a holdout")
        await db.write(audit.record, caller, "holdout.unseal", target, reading)
    return Sight(caller.project_id, unseal)


def check_split(split: int) -> int:
    if split not in Split.values():
        raise InvalidInput(f"the split {split} is unknown; use dev or holdout")
    return split
