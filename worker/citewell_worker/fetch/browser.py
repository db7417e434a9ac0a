"""One Chromium a worker: started when a page needs it, replaced as it ages, and closed when idle."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from citewell.errors import TimedOut, Unavailable
from citewell.settings import Settings
from citewell_worker.engine.contract import Attempt
from citewell_worker.fetch import chromium
from citewell_worker.fetch.chromium import NoBrowser
from citewell_worker.fetch.guard import guard
from citewell_worker.wire import user_agent

if TYPE_CHECKING:
    from playwright.async_api import Browser, Playwright

    from citewell_worker.fetch.tab import Tab

IDLE_SECONDS = 60
PAGES_A_BROWSER = 300
# A new tab costs several times as much CPU as a page does, so tabs are used again.
_PAGES_A_TAB = 30
_CLOSING_SECONDS = 5


@dataclass
class _Running:
    playwright: "Playwright"
    browser: "Browser"
    sandboxed: bool
    pages: int = 0
    users: int = 0
    spare: list["Tab"] = field(default_factory=list)

    async def close(self) -> None:
        for closing in (self.browser.close, self.playwright.stop):
            with contextlib.suppress(Exception):
                await asyncio.wait_for(closing(), _CLOSING_SECONDS)


async def _start(settings: Settings) -> _Running:
    from playwright.async_api import async_playwright

    playwright = await async_playwright().start()
    try:
        return _Running(playwright, *await chromium.launch(playwright, settings))
    except BaseException:
        await playwright.stop()
        raise


class Pool:
    def __init__(self) -> None:
        self.running: _Running | None = None
        self._starting: asyncio.Task[None] | None = None
        self._failure: tuple[float, str] = (0, "")
        self._slots: dict[tuple[int, int], asyncio.Semaphore] = {}
        self._idle: asyncio.TimerHandle | None = None
        self._chores: set[asyncio.Task[None]] = set()

    @contextlib.asynccontextmanager
    async def tab(
        self, settings: Settings, priority: int, gate: str, owner: str | None
    ) -> AsyncIterator["Tab"]:
        """A tab is used again only with the same gate and `owner`."""
        if not settings.browser_pages:
            raise NoBrowser("The browser is off: CITEWELL_BROWSER_PAGES is 0.")
        if problem := chromium.missing(settings):
            raise NoBrowser(problem)
        from playwright.async_api import Error

        from citewell_worker.fetch.tab import Tab

        # Each priority has its own slots, so that a single job never queues behind a batch's pages.
        slots = self._slots.setdefault(
            (priority, settings.browser_pages), asyncio.Semaphore(settings.browser_pages)
        )
        await slots.acquire()
        try:
            running = await self._browser(settings)
        except BaseException:
            slots.release()
            raise
        running.pages += 1
        running.users += 1
        use = (gate, owner)
        tab = next((tab for tab in running.spare if tab.use == use), None)
        try:
            if tab:
                running.spare.remove(tab)
            else:
                agent = f"Mozilla/5.0 (compatible) Chrome/{running.browser.version} {user_agent(settings)}"
                tab = Tab(use)
                await asyncio.wait_for(tab.open(running.browser, gate, agent), 60)
            yield tab
        except TimeoutError as error:
            raise TimedOut("The page did not finish loading in the browser.") from error
        except Error as error:
            raise Unavailable("The browser stopped while it loaded the page.") from error
        finally:
            # The page's reader need not wait for this.
            self._later(self._put_back(running, tab, slots, settings.browser_pages))

    async def _browser(self, settings: Settings) -> _Running:
        while (
            not (running := self.running)
            or running.pages >= PAGES_A_BROWSER
            or not running.browser.is_connected()
        ):
            self._retire()
            if time.monotonic() < self._failure[0]:
                raise NoBrowser(self._failure[1])
            if not self._starting or self._starting.done():
                self._starting = self._later(self._launch(settings))
            # A cancelled job must not leave a browser half started.
            await asyncio.shield(self._starting)
        return running

    async def _launch(self, settings: Settings) -> None:
        try:
            self.running = await _start(settings)
        except NoBrowser as error:
            self._failure = (time.monotonic() + 30, error.message)
        self._close_when_idle()

    async def _put_back(
        self, running: _Running, tab: "Tab | None", slots: asyncio.Semaphore, most: int
    ) -> None:
        try:
            if tab and tab.pages < _PAGES_A_TAB and running is self.running and await tab.clear():
                running.spare.append(tab)
                tab = running.spare.pop(0) if len(running.spare) > most else None
            if tab:
                await tab.close()
        finally:
            slots.release()
            running.users -= 1
            if running is self.running:
                self._close_when_idle()
            elif not running.users:
                await running.close()

    def _close_when_idle(self) -> None:
        if self._idle:
            self._idle.cancel()
        self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._retire_if_unused)

    def _retire_if_unused(self) -> None:
        if self.running and not self.running.users:
            self._retire()

    def _retire(self) -> None:
        """Its last user closes it."""
        running, self.running = self.running, None
        if running and not running.users:
            self._later(running.close())

    def _later(self, chore: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(chore)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        return task

    async def aclose(self) -> None:
        while self.running or self._chores:
            self._retire()
            await asyncio.gather(*self._chores, asyncio.sleep(0), return_exceptions=True)
        if self._idle:
            self._idle.cancel()


@contextlib.asynccontextmanager
async def open_tab(attempt: Attempt, *, private: bool) -> AsyncIterator["Tab"]:
    """Waits for a free tab. Without `private`, nothing in it can reach even the allowed networks."""
    gate = await guard(attempt, private=private).gate.url()
    step = attempt.step
    owner = step.owner if private else None
    async with attempt.shared(Pool).tab(attempt.settings, step.priority, gate, owner) as tab:
        yield tab
