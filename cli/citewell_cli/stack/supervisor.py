"""Restarts a part that dies."""

import signal
import sys
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from citewell.errors import CitewellError
from citewell_cli.stack.process import Process

_STEADY_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 15


def exit_on_signals() -> None:
    """The first signal unwinds the main thread. Later ones are ignored, so that it can clean up."""

    def leave(*_: object) -> NoReturn:
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        sys.exit(0)

    signal.signal(signal.SIGTERM, leave)
    # `nohup` asked for this one to be ignored.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, leave)


class Supervisor:
    def __init__(self, parts: Sequence[Process], also: Callable[[], object] = lambda: None) -> None:
        """`also` is called at every round."""
        self._parts = parts
        self._also = also

    def start(self) -> None:
        for part in self._parts:
            part.start()
        for part in self._parts:
            part.wait_ready()

    def run(self) -> NoReturn:
        """A part that keeps dying is restarted more and more slowly."""
        started = dict.fromkeys(self._parts, 0.0)
        pause = dict.fromkeys(self._parts, 0.0)
        while True:
            time.sleep(0.25)
            try:
                self._also()
            except CitewellError as error:
                print(error.message, file=sys.stderr, flush=True)
            for part in self._parts:
                age = time.monotonic() - started[part]
                if part.running or age < pause[part]:
                    continue
                print(f"{part.name} ended with code {part.exit_code}; restarting it.", file=sys.stderr)
                pause[part] = 0.5 if age > _STEADY_SECONDS else min(2 * pause[part], _LONGEST_PAUSE_SECONDS)
                started[part] = time.monotonic()
                part.start()

    def stop(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for part in self._parts:
            part.ask_to_stop()
        for part in self._parts:
            part.wait(max(0, deadline - time.monotonic()))
