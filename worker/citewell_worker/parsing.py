"""Reads documents in child processes, so that a hostile or broken file costs only its own reading."""

import asyncio
import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from typing import Any

import orjson

from citewell_worker.parsing_child import receive, send
from citewell_worker.text.document import Document, Unreadable, check_size

# Starting a child costs about as much as reading ten pages, so a busy one is given this long to finish.
_PATIENCE_SECONDS = 0.3
# Children parse strangers' files, so they are given no keys.
_INHERITED = ("PATH", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH", "LANG", "TMPDIR")


class _Child:
    def __init__(self, arguments: list[str]) -> None:
        # Nothing is written to the lifeline. It closes when this process ends, however it ends.
        lifeline, self._lifeline = os.pipe()
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "citewell_worker.parsing_child", str(lifeline), *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[lifeline],
                env={name: os.environ[name] for name in _INHERITED if name in os.environ},
                process_group=0,
            )
        finally:
            os.close(lifeline)

    def ask(self, header: bytes, data: bytes) -> bytes | None:
        """Return the child's reply, or None if it has ended."""
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):
            send(self.process.stdin, header, data)
        return receive(self.process.stdout)

    def release(self) -> int:
        """Wait for a child that has ended or been killed, and return its exit status."""
        with contextlib.suppress(BrokenPipeError), self.process:
            pass
        status = self.process.wait()
        os.close(self._lifeline)
        return status


@dataclass
class _Reading:
    child: _Child | None = None
    cancelled: bool = False


class Parser:
    """A pool of reading processes. They start when needed and end when idle. Safe in any thread or loop."""

    def __init__(
        self,
        *,
        processes: int = 3,
        cpu_seconds: float = 60,
        memory_bytes: int = 2_000_000_000,
        idle_seconds: float = 300,
    ) -> None:
        self._cpu_seconds = cpu_seconds
        self._arguments = [str(cpu_seconds), str(memory_bytes), str(idle_seconds)]
        self._threads = ThreadPoolExecutor(processes, thread_name_prefix="parser")
        self._idle: queue.LifoQueue[_Child] = queue.LifoQueue()
        self._children: set[_Child] = set()
        self._lock = threading.RLock()
        self._closed = False

    async def read(self, data: bytes, *, name: str, content_type: str = "") -> Document:
        """Read `data` as `extract` does. Raises Unreadable. Cancelling ends the work at once."""
        check_size(len(data))
        header = f"{' '.join(content_type.split())}\n{name}".encode(errors="replace")
        reading = _Reading()
        try:
            return await asyncio.wrap_future(self._threads.submit(self._read, reading, header, data))
        except asyncio.CancelledError:
            with self._lock:
                reading.cancelled = True
                if reading.child:
                    reading.child.process.kill()
            raise

    def warm(self) -> None:
        """Start a child that loads the HTML libraries, without waiting for it."""
        with self._lock:
            if all(child.process.poll() is not None for child in self._children):
                self._idle.put(self._start("warm"))

    def close(self) -> None:
        """End every child. Readings in progress fail."""
        with self._lock:
            self._closed = True
            for child in self._children:
                child.process.kill()
        self._threads.shutdown(cancel_futures=True)
        for child in list(self._children):
            self._release(child)

    def _read(self, reading: _Reading, header: bytes, data: bytes) -> Document:
        while True:
            child = self._take()
            with self._lock:
                if reading.cancelled:
                    self._idle.put(child)
                    raise RuntimeError("The reading was cancelled.")
                reading.child = child
            reply = child.ask(header, data)
            with self._lock:
                reading.child = None
            if reply is not None and not reading.cancelled:
                self._idle.put(child)
                return _document(orjson.loads(reply))
            status = self._release(child)
            if self._closed:
                raise RuntimeError("The parser is closed.")
            # Status 0 is a child that retired before it saw this document.
            if status != 0:
                raise self._failure(status)

    def _take(self) -> _Child:
        while True:
            with self._lock:
                if not self._children:
                    return self._start()
            try:
                child = self._idle.get(timeout=_PATIENCE_SECONDS)
            except queue.Empty:
                return self._start()
            if child.process.poll() is None:
                return child
            self._release(child)

    def _start(self, *flags: str) -> _Child:
        with self._lock:
            if self._closed:
                raise RuntimeError("The parser is closed.")
            child = _Child([*self._arguments, *flags])
            self._children.add(child)
            return child

    def _release(self, child: _Child) -> int:
        with self._lock:
            self._children.discard(child)
        return child.release()

    def _failure(self, status: int) -> Unreadable:
        if status in (-signal.SIGPROF, -signal.SIGALRM):
            return Unreadable(
                "timeout",
                f"Reading took over {self._cpu_seconds:g} seconds. Split the file into smaller ones.",
            )
        return Unreadable(
            "broken",
            f"The reader crashed on this file (status {status}): it is damaged, or needs too much memory. "
            "Save it again or split it.",
        )


def _document(reply: dict[str, Any]) -> Document:
    if "code" in reply:
        raise Unreadable(reply["code"], reply["message"])
    reply["published_at"] = reply["published_at"] and date.fromisoformat(reply["published_at"])
    reply["links"] = [tuple(link) for link in reply["links"]]
    return Document(**reply)
