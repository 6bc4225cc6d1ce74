"""What a process knows of one subject."""

import contextlib
import copy
import logging
from dataclasses import dataclass, field

from evalplane import json_text
from evalplane.errors import EvalplaneError, InvalidInput
from evalplane.resolving.resolution import Answer

log = logging.getLogger("evalplane")


@dataclass(eq=False)
class Entry:
    subject: str
    live: Answer | None = None
    refusal: EvalplaneError | None = None  # of this subject alone
    watchable: bool = False  # the server has accepted its name
    provisional: bool = False  # only runs have asked for it, and it has not been found
    due_at: float = 0.0  # when to ask the server
    settled: bool = False  # callers have nothing to wait for
    pushes: int = 0

    bootstrap: object = ...
    bootstrap_json: str | None = None
    bootstrap_error: InvalidInput | None = None
    _fallback: Answer | None = None
    _offered: set[int] = field(default_factory=set)

    @property
    def answer(self) -> Answer | None:
        return self.live or self._fallback

    def offer(self, bootstrap: object) -> bool:
        """Take the caller's bootstrap, and return whether it is a new one."""
        if bootstrap is ...:
            return False
        try:
            text = self._dump(bootstrap)
        except InvalidInput as error:
            if not self.bootstrap_error:
                log.warning("%s; it is ignored", error)
            self.bootstrap_error = error
            return False
        self._fallback = Answer.of(text, None, "bootstrap")
        self.bootstrap, self.bootstrap_json = copy.deepcopy(bootstrap), text
        is_new = hash(text) not in self._offered
        self._offered.add(hash(text))
        return is_new

    def unshared(self, bootstrap: object) -> Answer | None:
        """The bootstrap as an answer to its caller alone: it is neither kept nor sent."""
        with contextlib.suppress(InvalidInput):  # which includes having none
            return Answer.of(self._dump(bootstrap), None, "bootstrap")
        return None

    def _dump(self, bootstrap: object) -> str:
        return json_text.dump(bootstrap, f"the bootstrap of {self.subject}")
