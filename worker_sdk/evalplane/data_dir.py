"""The files through which a local server and its clients find each other."""

from dataclasses import dataclass
from pathlib import Path

DEFAULT_ADDRESS = "127.0.0.1:7420"


@dataclass(frozen=True)
class DataDir:
    path: Path = Path(".evalplane")

    @property
    def admin_key_file(self) -> Path:
        return self.path / "admin.key"

    @property
    def address_file(self) -> Path:
        """Written by `evalplane serve` once it listens. A killed server leaves it behind."""
        return self.path / "address"

    @property
    def lock_file(self) -> Path:
        """Locked by the process that has the directory open."""
        return self.path / "lock"

    @property
    def database_file(self) -> Path:
        return self.path / "evalplane.db"
