"""Processes that several commands use at once: the first user starts them and the last one's end stops them.

Each user holds a shared lock on a file. A keeper process runs the shared part until it can take that lock
exclusively. The system releases locks however a process ends, so nothing is ever stale.
"""

import fcntl
import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

from citewell.errors import Unavailable
from citewell.home import announced
from citewell_cli.stack.process import python

SERVERS = "servers"
PARTS = "parts"


def lock_file(home: Path, name: str) -> IO[str]:
    (home / "run").mkdir(mode=0o700, exist_ok=True)
    return (home / "run" / name).open("a")


def try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def announce(home: Path, name: str, facts: dict[str, Any]) -> Iterator[None]:
    """Makes `citewell.home.announced` return the facts for as long as the block runs."""
    with lock_file(home, f"{name}.new") as file:
        file.truncate(0)
        fcntl.flock(file, fcntl.LOCK_EX)
        print(json.dumps({"pid": os.getpid(), **facts}), file=file, flush=True)
        path = Path(file.name).replace(home / "run" / f"{name}.json")
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


class Share:
    """One user's hold on `SERVERS` or `PARTS`."""

    def __init__(self, home: Path, name: str) -> None:
        self.home = home
        self.name = name
        self._keeper: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        self._hold = lock_file(self.home, f"{self.name}.users")
        fcntl.flock(self._hold, fcntl.LOCK_SH)
        return self

    def ensure(self) -> dict[str, Any]:
        """Starts the keeper unless it is running, and returns what it announced."""
        with lock_file(self.home, f"{self.name}.start") as starting:
            fcntl.flock(starting, fcntl.LOCK_EX)
            return announced(self.home, self.name) or self._start(starting)

    def _start(self, starting: IO[str]) -> dict[str, Any]:
        # The keeper inherits the lock: should we be killed now, nobody starts a second one beside it.
        self._keeper = subprocess.Popen(
            python("citewell_cli.stack.keeper", self.name, str(self.home), str(starting.fileno())),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            pass_fds=[starting.fileno()],
            start_new_session=True,
        )
        assert self._keeper.stdout
        with self._keeper.stdout as output:
            problem = output.read().strip()
        if facts := announced(self.home, self.name):
            return facts
        raise Unavailable(problem or "Citewell stopped as it was starting.", code="not_started")

    def __exit__(self, *_: object) -> None:
        with self._hold:
            if not try_lock(self._hold):
                # Either others remain, or the keeper has just taken the lock and this waits for its end.
                fcntl.flock(self._hold, fcntl.LOCK_SH)
            elif facts := announced(self.home, self.name):
                with suppress(ProcessLookupError):
                    os.kill(facts["pid"], signal.SIGTERM)
                while announced(self.home, self.name):
                    time.sleep(0.005)
        if self._keeper and not announced(self.home, self.name):
            with suppress(subprocess.TimeoutExpired):
                self._keeper.wait(2)
