"""The process behind `Parser`: reads documents from standard input, one at a time.

The kernel enforces its limits, through signals left at their default action, because native code that is
stuck would never let a Python handler run.
"""

import contextlib
import fcntl
import importlib
import os
import resource
import select
import signal
import sys
from pathlib import Path
from typing import IO

import orjson

from citewell_worker.text.document import Unreadable

_RETIRE_AT_BYTES = 300_000_000


def send(stream: IO[bytes], *messages: bytes) -> None:
    for message in messages:
        stream.write(len(message).to_bytes(4))
        stream.write(message)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes | None:
    """Return the next message, or None if the other side has gone."""
    prefix = stream.read(4)
    size = int.from_bytes(prefix)
    message = stream.read(size)
    return message if len(prefix) == 4 and len(message) == size else None


def _reply(header: bytes, data: bytes) -> bytes:
    from citewell_worker.text.extract import extract

    content_type, _, name = header.decode().partition("\n")
    try:
        return orjson.dumps(extract(data, name=name, content_type=content_type))
    except Unreadable as error:
        failure = error
    except MemoryError:
        failure = Unreadable("too_large", "Reading needs too much memory. Split the file into smaller ones.")
    except Exception as error:
        failure = Unreadable("broken", f"The file could not be read ({type(error).__name__}). Save it again.")
    return orjson.dumps({"code": failure.code, "message": failure.message})


def _resident_bytes() -> int:
    # Linux carries the parent's peak into a child's `getrusage`, so the present size is read instead.
    with contextlib.suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return 0


def main(lifeline: int, cpu_seconds: float, memory_bytes: int, idle_seconds: float, warm: bool) -> None:
    fatal = (signal.SIGIO, signal.SIGPROF, signal.SIGALRM)
    for number in fatal:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, fatal)
    # The lifeline closes when the parent dies, which raises SIGIO here.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # A lower limit is in force, or the system has none.
        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    # What a library prints must not mix with the replies.
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    if warm:
        importlib.import_module("citewell_worker.text.html")

    while select.select([requests], [], [], idle_seconds)[0]:
        header, data = receive(requests), receive(requests)
        if header is None or data is None:
            return
        # The limit is on CPU time, so that a busy machine fails no document; the clock is a backstop.
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        signal.setitimer(signal.ITIMER_REAL, 10 * cpu_seconds + 10)
        reply = _reply(header, data)
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.setitimer(signal.ITIMER_REAL, 0)
        send(replies, reply)
        del data, reply
        if _resident_bytes() > _RETIRE_AT_BYTES:
            return


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]), "warm" in sys.argv)
