"""Tells a job that a page is slow, counting only the time that is the site's fault."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager


class Patience:
    def __init__(self, seconds: float | None, on_slow: Callable[[], Awaitable[None]] | None) -> None:
        self._left = seconds
        self._on_slow = on_slow
        self._told: asyncio.Future[None] | None = None

    @contextmanager
    def running(self, stretch: float = 1) -> Iterator[None]:
        """Counts the block's time, divided by `stretch`."""
        if self._left is None:
            yield
            return
        started = time.monotonic()
        timer = asyncio.get_running_loop().call_later(max(self._left, 0) * stretch, self._tell)
        try:
            yield
        finally:
            timer.cancel()
            self._left -= (time.monotonic() - started) / stretch

    def expect(self, seconds: float) -> None:
        """Counts a wait that is still to come."""
        if self._left is not None and seconds > self._left:
            self._tell()

    def _tell(self) -> None:
        if self._on_slow and not self._told:
            self._told = asyncio.ensure_future(self._on_slow())

    async def aclose(self) -> None:
        """Waits for `on_slow`, so that the page's outcome never overtakes it."""
        if self._told:
            await self._told
