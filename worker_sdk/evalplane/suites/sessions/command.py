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
from evalplane.worker import InfrastructureError, RateLimited

_PROMPT = "{prompt}"
# The signal ends a turn long before this.
_LONGEST_TURN_SECONDS = 7 * 24 * 3600
# Through a shell, a command that cannot start ends with 126 or 127, whatever the sandbox.
_LAUNCH = (
    'if [ -e "$0" ]; then exec "$@"; fi; '
    'echo "the sandbox does not show $0; name it with --allow-path"; exit 127'
)
_INTERPRETER = re.compile(r"(ba|da|z)?sh|python[\d.]*|node|ruby|perl")
# At 4 bytes each, they leave room for the prompts in the 128 KiB that an argument may have.
_RETOLD_CHARACTERS = 20_000
_OUTAGE_EXIT_CODES = (75, 126, 127)  # 75 is EX_TEMPFAIL
_LAST_LINES = 3
_STATUS = r"\b(http(/[\d.]+|error)?|status(.?code)?|error|code)\W{1,4}"
_RATE_LIMIT_WORDS = re.compile(
    _STATUS + r"429\b|too many requests|rate.?limit(ed|.?(error|exceeded|reached))", re.IGNORECASE
)
_OUTAGE_WORDS = re.compile(
    _STATUS + r"(40[138]|5\d\d)\b|\b40[13] (unauthorized|forbidden)|rate.?limit(?!er|ing)"
    r"|overloaded|internal server error|bad gateway|service unavailable|gateway time.?out"
    r"|(invalid|incorrect) api.?key|connect(ion)?.?(error|refused|reset|timed out)"
    r"|failed to connect|could not resolve host|\be(connrefused|connreset|timedout|notfound)\b",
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
    if any(_PROMPT in word and word != _PROMPT for word in words):
        raise InvalidInput(f"in the agent's command, {_PROMPT} must be a word of its own")
    # Found here, since the sandbox has another working directory and may have another PATH.
    if not (program := shutil.which(words[0])):
        raise InvalidInput(f"the agent's program {quoted(words[0])} is not installed")
    if _runs_a_script(words) and Path(words[1]).exists():
        words[1] = str(Path(words[1]).absolute())
    return [str(Path(program).absolute()), *words[1:]]


def _runs_a_script(command: Sequence[str]) -> bool:
    is_interpreter = _INTERPRETER.fullmatch(Path(command[0]).name)
    return bool(is_interpreter and command[1:] and not command[1].startswith("-"))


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
        return self._run(self._first, self._retold())

    def _retold(self) -> str:
        """It never begins with a dash, so a version cannot pass for an option."""
        replies = sum(said["role"] == "assistant" for said in self.history)
        parts = []
        for said in self.history:
            text = said["content"]
            if said["role"] == "assistant" and _PROMPT in self._first:
                text = text.replace("\0", "")[-_RETOLD_CHARACTERS // replies :]
            parts.append(f"[{said['role']}]\n{text}")
        return "\n\n".join(parts)

    def _run(self, command: Sequence[str], text: str) -> Effort:
        setting = self.setting
        entry = command[1] if _runs_a_script(command) else command[0]
        finished = setting.sandbox.run(
            [
                "/bin/sh",
                "-c",
                _LAUNCH,
                entry,
                *(text if word == _PROMPT else word for word in command),
            ],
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
            message = f"the agent's command exited with {finished.returncode}: {ending}"
            if _RATE_LIMIT_WORDS.search(ending):
                raise RateLimited(message)
            if finished.returncode in _OUTAGE_EXIT_CODES or _OUTAGE_WORDS.search(ending):
                raise InfrastructureError(message)
            raise CommandFailed(message)
        return _reported_effort(last_lines[-1] if last_lines else "")


def _reported_effort(line: str) -> Effort:
    with contextlib.suppress(ValueError, RecursionError, LookupError, TypeError, AttributeError):
        reported = json.loads(line)
        usage = reported["usage"]
        return Effort(
            usage.get("input_tokens"), usage.get("output_tokens"), reported.get("total_cost_usd")
        )
    return Effort()
