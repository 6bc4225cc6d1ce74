"""Any coding agent that has a command line."""

import contextlib
import json
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from evalplane.errors import InvalidInput
from evalplane.free_text import quoted
from evalplane.suites.sandbox import Profile
from evalplane.suites.sessions.session import AgentSession, Effort, Setting
from evalplane.worker import InfrastructureError

_PROMPT = "{prompt}"
# The signal ends a turn long before this.
_LONGEST_TURN_SECONDS = 7 * 24 * 3600
# Through a shell, a command that cannot start ends with 126 or 127, whatever the sandbox.
_LAUNCH = ("/bin/sh", "-c", 'exec "$@"', "agent")
_OUTAGE_EXIT_CODES = (75, 126, 127)  # 75 is EX_TEMPFAIL
_LAST_LINES = 3
_OUTAGE_WORDS = re.compile(
    r"\b(http|status|error|code)\W{1,4}(40[138]|429|5\d\d)\b|rate.?limit|overloaded"
    r"|invalid api.?key|connection (error|refused|reset)",
    re.IGNORECASE,
)


class CommandFailed(Exception):
    pass


def read_command(line: str) -> list[str]:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InvalidInput(f"the agent's command {quoted(line)} is unreadable: {error}") from None
    if not words:
        raise InvalidInput("the agent's command is empty; write command:PROGRAM ARGUMENTS")
    # Found here, since the sandbox has another working directory and may have another PATH.
    if not (program := shutil.which(words[0])):
        raise InvalidInput(f"the agent's program {quoted(words[0])} is not installed")
    return [str(Path(program).absolute()), *words[1:]]


class CommandSession(AgentSession):
    """Runs a command for each turn. Of the version it takes only `system`, as text to read."""

    def __init__(
        self, setting: Setting, first: Sequence[str], later: Sequence[str] | None, profile: Profile
    ) -> None:
        super().__init__(setting)
        self._first, self._later, self._profile = first, later, profile
        system = setting.content.get("system") if isinstance(setting.content, dict) else None
        if system and isinstance(system, str):
            self.history.append({"role": "system", "content": system})

    def send(self, prompt: str) -> Effort:
        has_begun = any(message["role"] == "user" for message in self.history)
        self.history.append({"role": "user", "content": prompt})
        if has_begun and self._later:
            return self._run(self._later, prompt)
        if len(self.history) == 1:
            return self._run(self._first, prompt)
        # A command that cannot continue a conversation is told all of it. No such text begins
        # with a dash, so a version cannot pass for an option.
        told = "\n\n".join(f"[{said['role']}]\n{said['content']}" for said in self.history)
        return self._run(self._first, told)

    def _run(self, command: Sequence[str], text: str) -> Effort:
        setting = self.setting
        finished = setting.sandbox.run(
            [*_LAUNCH, *(text if word == _PROMPT else word for word in command)],
            setting.workspace,
            profile=self._profile,
            timeout=_LONGEST_TURN_SECONDS,
            stdin="" if _PROMPT in command else text,
            signal=setting.signal,
        )
        self.history.append({"role": "assistant", "content": finished.output})
        setting.signal.raise_if_aborted()
        last_lines = finished.output.strip().splitlines()[-_LAST_LINES:]
        if finished.returncode:
            ending = " ".join(last_lines)[-1000:]
            is_outage = finished.returncode in _OUTAGE_EXIT_CODES or _OUTAGE_WORDS.search(ending)
            kind = InfrastructureError if is_outage else CommandFailed
            raise kind(f"the agent's command exited with {finished.returncode}: {ending}")
        return _reported_effort(last_lines[-1] if last_lines else "")


def _reported_effort(line: str) -> Effort:
    with contextlib.suppress(ValueError, RecursionError, LookupError, TypeError, AttributeError):
        reported = json.loads(line)
        usage = reported["usage"]
        return Effort(
            usage.get("input_tokens"), usage.get("output_tokens"), reported.get("total_cost_usd")
        )
    return Effort()
