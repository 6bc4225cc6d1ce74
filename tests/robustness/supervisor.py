"""Keeps a program running, as a service manager would."""

import asyncio
import itertools
import signal
import subprocess

POLL_SECONDS = 0.03
EXIT_SECONDS = 60


class Supervisor:
    """Each life has a name, which `command` is given, and a log that says `ready_text`."""

    def __init__(self, name, command, ready_text, logs, stop_signal=signal.SIGKILL, **options):
        self.name = name
        self.process = None
        self.is_ready = False
        self.mishaps = []  # exits that nobody asked for, and those that never came
        self._command = command
        self._ready_text = ready_text
        self._logs = logs
        self._stop_signal = stop_signal
        self._options = options

    def start(self):
        self._supervising = asyncio.create_task(self._supervise())

    def stop(self):
        self._supervising.cancel()
        if self.process:
            self.process.send_signal(self._stop_signal)
            self.process.wait()

    async def ready(self):
        await _until(lambda: self.is_ready)

    async def restart(self, how):
        process, self.is_ready = self.process, False
        process.send_signal(how)
        try:
            await asyncio.wait_for(_until(lambda: process.poll() is not None), EXIT_SECONDS)
        except TimeoutError:
            self.mishaps.append(f"{self.name} outlived {how.name} by {EXIT_SECONDS} s")
            process.send_signal(self._stop_signal)
        await self.ready()

    async def _supervise(self):
        for life in itertools.count(1):
            await self._live(f"{self.name}-{life}")
            await asyncio.sleep(POLL_SECONDS)

    async def _live(self, name):
        log = self._logs / f"{name}.log"
        with log.open("ab") as output:
            process = self.process = subprocess.Popen(  # noqa: ASYNC220
                self._command(name),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C is for the harness, which then stops the rest
                **self._options,
            )
        await _until(lambda: process.poll() is not None or self._ready_text in log.read_text())
        self.is_ready = process.poll() is None
        await _until(lambda: process.poll() is not None)
        if self.is_ready:
            self.mishaps.append(f"{name} ended by itself, with status {process.returncode}")
        self.is_ready = False


async def _until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(POLL_SECONDS)
