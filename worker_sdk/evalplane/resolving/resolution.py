"""What `resolve` returns, and the form in which it is kept."""

import json
import marshal
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

Source = Literal["server", "memory", "disk", "bootstrap", "run"]


@dataclass(frozen=True, slots=True)
class Resolution:
    """`content` is the caller's own copy. `memory` and `disk` mean the last known version."""

    subject: str
    content: Any
    version_id: str | None
    source: Source


class Answer(NamedTuple):
    frozen_content: bytes
    version_id: str | None
    source: Source
    epoch: int = 0  # the subject's, when the server gave this answer

    @classmethod
    def of(cls, content_json: str, version_id: str | None, source: Source, epoch: int = 0) -> Self:
        # Unmarshalling is the fastest way to a deep copy.
        return cls(marshal.dumps(json.loads(content_json)), version_id, source, epoch)

    def resolution(self, subject: str) -> Resolution:
        return Resolution(subject, marshal.loads(self.frozen_content), self.version_id, self.source)

    def outdated(self) -> Self:
        return self._replace(source="memory") if self.source == "server" else self
