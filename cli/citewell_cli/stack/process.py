"""Child processes that never outlive their parent."""

import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from citewell.errors import Unavailable

# The pipe closes however the parent ends, kill -9 included. The shell then signals its own process group.
_WATCHDOG = "trap '' INT TERM HUP; read -r _; kill -s CONT 0; kill -s $0 0"
_MAX_LOG_BYTES = 10_000_000


def python(module: str, *arguments: str) -> list[str]:
    """`-P` keeps files in the working folder from standing in for our imports."""
    return [sys.executable, "-P", "-m", module, *arguments]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def last_error(log: Path, offset: int = 0) -> str:
    """The line past `offset` that best says why a process ended."""
    lines = log.read_bytes()[offset:].decode(errors="replace").strip().splitlines() if log.exists() else []
    errors = [line for line in lines if re.search(r"error|fatal|panic", line, re.IGNORECASE)]
    return (errors or lines or ["it logged nothing"])[-1].strip()[:300]


def trim(log: Path) -> None:
    if log.exists() and log.stat().st_size > _MAX_LOG_BYTES:
        log.with_suffix(".old").write_bytes(log.read_bytes()[-_MAX_LOG_BYTES:])
        log.write_bytes(b"")


class Process:
    """One part of the stack. It can be started again after it has ended."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        *,
        log: Path | None = None,
        is_ready: Callable[[], bool] = lambda: True,
        stop_signal: signal.Signals = signal.SIGTERM,
        orphan_signal: signal.Signals = signal.SIGKILL,
        **options: Any,
    ) -> None:
        self.name = name
        self.command = list(command)
        self.log = log
        self.options = options
        """Passed to `subprocess.Popen`."""
        self._log_offset = 0
        self._is_ready = is_ready
        self._stop_signal = stop_signal
        self._orphan_signal = orphan_signal
        self._child: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._child, f"{self.name} was never started"
        return self._child.pid

    @property
    def exit_code(self) -> int | None:
        return self._child.poll() if self._child else None

    @property
    def running(self) -> bool:
        return self._child is not None and self.exit_code is None

    def start(self) -> None:
        self.stop()
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, self._orphan_signal.name.removeprefix("SIG")],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._log_offset = self.log.stat().st_size if self.log and self.log.exists() else 0
        with ExitStack() as files:
            output = files.enter_context(self.log.open("ab")) if self.log else 2
            self._child = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=self._watchdog.pid,
                **self.options,
            )

    def wait_ready(self, seconds: float = 120) -> None:
        deadline = time.monotonic() + seconds
        while not self._is_ready():
            if not self.running or time.monotonic() > deadline:
                cause = "; its log is above."
                if self.log:
                    cause = f": {last_error(self.log, self._log_offset)} (see {self.log})"
                raise Unavailable(f"{self.name} did not start{cause}", code="not_started")
            time.sleep(0.01)

    def send(self, number: int) -> None:
        if self._child:
            self._child.send_signal(number)

    def ask_to_stop(self) -> None:
        self.send(self._stop_signal)
        self.send(signal.SIGCONT)

    def wait(self, seconds: float) -> None:
        """Waits for the end, and forces it when the time is up. Whatever the process started goes too."""
        if self._child:
            try:
                self._child.wait(seconds)
            except subprocess.TimeoutExpired:
                self._child.kill()
                self._child.wait()
        if self._watchdog:
            self._watchdog.communicate()
            self._watchdog = None

    def stop(self, seconds: float = 30) -> None:
        self.ask_to_stop()
        self.wait(seconds)

    def kill(self) -> None:
        self.wait(0)

    def restart(self) -> None:
        self.start()
        self.wait_ready()
