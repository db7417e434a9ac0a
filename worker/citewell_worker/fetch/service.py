"""Reads a URL from a step: the cache, then plain HTTP, then Chromium, then the reader services."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field

import httpx

from citewell.errors import CitewellError, KeyRejected, RateLimited, Refused, TimedOut, Unavailable
from citewell.store import cache
from citewell.store.cache import Entry
from citewell.store.pages import StoredPage
from citewell_worker.cache import Fetched, key_of, once
from citewell_worker.engine.contract import Again, Attempt, Service
from citewell_worker.fetch import browser, http, readers, robots
from citewell_worker.fetch.chromium import NoBrowser
from citewell_worker.fetch.patience import Patience
from citewell_worker.parsing import Parser
from citewell_worker.search.urls import allowed, canonical, site
from citewell_worker.text.document import Document, Unreadable
from citewell_worker.wire import retry_after

DEADLINE_SECONDS = http.MAX_SECONDS + 120
"""For a step that reads a page: the longest download, and its parsing."""
_LONGEST_WAIT_SECONDS = 20
"""For a page's turn under a site's Crawl-delay or Retry-After. A page is left out, never taken early."""
# A browser, a reader or another job's fetch may take this many times a job's patience.
_STRETCH = 3
_RETRY_SECONDS = 0.2
_TIME_OUT_STATUSES = (408, 504, 522, 524)
_BLOCKING_STATUSES = (403, 406, 412, 418, 429, 503, 521, 999)
_WORTH_A_READER = ("blocked", "rate_limited", "timeout", "unavailable", "scanned", "empty")


@dataclass(frozen=True)
class Read:
    page: StoredPage
    """Already stored. Its `url` is the address after redirects."""
    method: str
    private: bool = False


async def read(
    attempt: Attempt,
    url: str,
    *,
    fresh: bool = False,
    patience_seconds: float | None = None,
    on_slow: Callable[[], Awaitable[None]] | None = None,
) -> Read:
    """Raises `Refused` or `Unavailable`. Call it once a step: it keeps its place in the input.

    `on_slow` is called if time on the wire passes `patience_seconds`, and the fetch goes on.
    """
    settings = attempt.settings
    async with contextlib.aclosing(Patience(patience_seconds, on_slow)) as patience:
        with patience.running():
            target = await http.check(url, settings)
        entry, cached = await once(
            attempt,
            # Servers that `canonical` takes for one are kept apart, so that neither can answer for the other.
            f"page {target.url.scheme} {target.url.netloc!r} {canonical(url)}",
            _Visit(attempt, target, patience, fresh).fetch,
            max_age_seconds=0 if fresh else settings.page_cache_seconds,
            private=target.private,
            waiting=lambda: patience.running(_STRETCH),
        )
    assert entry.page
    if not allowed(entry.page.url, exclude=settings.blocklist):
        raise Refused("The page redirects to a site listed in CITEWELL_BLOCKLIST.", code="blocklist")
    return Read(entry.page, "cache" if cached else entry.value["method"], entry.value["private"])


@dataclass
class _Place:
    """How far a visit has come, kept between the step's attempts."""

    failures: int
    url: str
    private: bool
    redirects: int = 0
    waiting_since: float | None = None
    was_throttled: bool = False
    was_retried: bool = False
    reader: int | None = None
    code: str = ""
    reasons: list[str] = field(default_factory=list)


class _Visit:
    def __init__(self, attempt: Attempt, target: http.Target, patience: Patience, fresh: bool) -> None:
        self.attempt = attempt
        self.target = target
        self.patience = patience
        self.fresh = fresh
        self.robots_allow = False
        saved = attempt.step.input.get("fetch")
        if saved and saved["failures"] == attempt.step.failures:
            self.place = _Place(**saved)
        else:
            self.place = _Place(attempt.step.failures, str(target.url), target.private)

    async def fetch(self) -> Fetched:
        place, names = self.place, self.attempt.settings.page_readers()
        if place.reader is not None:
            method, document = await self._from_reader(names, place.reader)
        else:
            try:
                method, document = await self._from_site()
            except (Refused, Unavailable) as error:
                # A fault that came quickly often passes quickly. A time-out has cost long enough already.
                may_pass = isinstance(error, Unavailable) and not isinstance(error, TimedOut)
                if may_pass and not (place.was_retried or place.was_throttled):
                    place.was_retried = True
                    raise Again(delay_seconds=_RETRY_SECONDS, fetch=asdict(place)) from error
                if not names or place.private or not self.robots_allow or error.code not in _WORTH_A_READER:
                    raise
                place.reader, place.code, place.reasons = 0, error.code, [error.message]
                raise self._again() from error
        page = StoredPage(
            place.url,
            document.title,
            document.text,
            document.published_at,
            document.links,
            document.page_starts,
        )
        entry = Entry({"method": method, "private": place.private}, page)
        return Fetched(entry, self.attempt.settings.page_cache_seconds, place.private)

    def _again(self, seconds: float = 0) -> Again:
        waiting_for = f"{site(self.place.url)}, which asks for a pause" if seconds else None
        return Again(delay_seconds=seconds, waiting_for=waiting_for, fetch=asdict(self.place))

    async def _go_to(self, url: str) -> float:
        """Checks the next address, and returns its site's crawl delay."""
        self.robots_allow = False
        self.target = await http.check(url, self.attempt.settings)
        self.place.url = str(self.target.url)
        self.place.private |= self.target.private
        delay = await robots.obey(self.attempt, self.target)
        self.robots_allow = True
        return delay

    async def _from_site(self) -> tuple[str, Document]:
        with self.patience.running():
            delay = await self._go_to(self.place.url)
        host = site(self.place.url)
        outcome: tuple[str, Document] | CitewellError | Again
        try:
            async with self.attempt.permit(
                Service(f"host:{host}", host, (), self.attempt.settings.host_connections)
            ):
                try:
                    outcome = await self._visit(host, delay)
                except RateLimited:
                    raise
                except (CitewellError, Again) as error:
                    # One page's failure says nothing of its site, so the fleet must not learn from it.
                    outcome = error
        except RateLimited as error:
            self.place.was_throttled = True
            self.patience.expect(error.retry_after_seconds or 0)
            raise self._again(error.retry_after_seconds or 0) from error
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _take_turn(self, host: str, delay: float) -> None:
        if not delay or not (
            wait := await self.attempt.store.run(cache.take_turn, key_of(f"turn {host}"), delay)
        ):
            return
        self.place.waiting_since = self.place.waiting_since or time.time()
        in_all = time.time() + wait - self.place.waiting_since
        if in_all > _LONGEST_WAIT_SECONDS:
            raise Refused(
                f"The site asks for {delay:g} seconds between pages, and this one's turn is too far off.",
                code="crawl_delay",
            )
        self.patience.expect(in_all)
        raise self._again(wait)

    async def _visit(self, host: str, delay: float) -> tuple[str, Document]:
        await self._take_turn(host, delay)
        reply = await self._get(host)
        problem = f"The site answered {reply.status}."
        may_be_challenge = reply.status == 403 or (
            reply.status in _BLOCKING_STATUSES and b"<script" in reply.body.lower()
        )
        asks_for_pause = reply.status == 429 or (
            reply.status == 503 and "retry-after" in reply.headers and not may_be_challenge
        )
        if asks_for_pause and not self.place.was_throttled:
            pause = retry_after(reply.headers) or 1
            if pause > _LONGEST_WAIT_SECONDS:
                raise Refused(f"{problem} It asks for a pause of {pause:.0f} seconds.", code="blocked")
            raise RateLimited(problem, retry_after_seconds=pause)
        if reply.status in (404, 410):
            raise Refused(f"The page does not exist: the site answered {reply.status}.", code="not_found")
        if reply.status < 300:
            document = await self._parse(reply.body, reply.headers.get("content-type", ""))
            if not document.needs_browser:
                return "http", document
            problem = "The page shows only a challenge, a consent form or a placeholder."
        elif not may_be_challenge:
            if reply.status in _TIME_OUT_STATUSES:
                raise TimedOut(problem)
            if 500 <= reply.status < 600:
                raise Unavailable(problem)
            raise Refused(problem, code="blocked" if reply.status in _BLOCKING_STATUSES else "refused")
        if delay > _LONGEST_WAIT_SECONDS:
            raise Refused(
                f"{problem} The site asks for {delay:g} seconds before another try.", code="blocked"
            )
        with self.patience.running():
            while delay and (
                wait := await self.attempt.store.run(cache.take_turn, key_of(f"turn {host}"), delay)
            ):
                await asyncio.sleep(wait)
        return "browser", await self._render(problem)

    async def _get(self, host: str) -> http.Reply:
        cookies = httpx.Cookies()
        while True:
            with self.patience.running():
                reply = await http.get(self.attempt, self.target, cookies)
            if not (onward := reply.redirect(self.target.url)):
                return reply
            self.place.redirects += 1
            if self.place.redirects > http.MAX_REDIRECTS:
                raise Refused("The page redirects without end.", code="blocked")
            with self.patience.running():
                await self._go_to(onward)
            if site(onward) != host:
                # The other site has its own permits, and waiting for one starts the attempt again.
                raise self._again()

    async def _parse(self, body: bytes, content_type: str) -> Document:
        try:
            return await self.attempt.shared(Parser).read(
                body, name=self.place.url, content_type=content_type
            )
        except Unreadable as error:
            raise Refused(error.message, code="broken" if error.code == "timeout" else error.code) from error

    async def _render(self, problem: str) -> Document:
        seconds = 2 * self.attempt.settings.fetch_seconds
        is_private = self.target.private

        async def check(url: str) -> None:
            """A script can send the browser anywhere."""
            if url != self.place.url:
                await self._go_to(url)
            if self.target.private and not is_private:
                raise Refused("The page's script leads to a private address.", code="private_address")

        try:
            async with (
                browser.open_tab(self.attempt, private=is_private) as tab,
                contextlib.aclosing(tab.views(self.place.url, seconds, check)) as views,
            ):
                while True:
                    with self.patience.running(_STRETCH):
                        view = await anext(views, None)
                    if view is None:
                        raise Refused(f"{problem} The browser got no further.", code="blocked")
                    if not (document := await self._parse(*view)).needs_browser:
                        return document
        except NoBrowser as error:
            raise Refused(f"{problem} {error.message}", code="blocked") from error

    async def _from_reader(self, names: list[str], index: int) -> tuple[str, Document]:
        place = self.place
        while index + 1 < len(names) and await self.attempt.is_down(
            readers.service(self.attempt, names[index])
        ):
            index += 1
        if index < len(names):
            try:
                timing = self.patience.running(_STRETCH)
                return names[index], await readers.read(
                    self.attempt, names[index], place.url, self.fresh, timing
                )
            except (Refused, Unavailable, KeyRejected) as error:
                pause = (error.retry_after_seconds or 1) if isinstance(error, RateLimited) else None
                place.waiting_since = place.waiting_since or time.time()
                if pause and time.time() + pause - place.waiting_since < _LONGEST_WAIT_SECONDS:
                    self.patience.expect(pause)
                    raise Again(delay_seconds=pause, fetch=asdict(place)) from error
                place.reasons.append(error.message)
        if index + 1 < len(names):
            place.reader = index + 1
            raise self._again()
        raise Refused(" ".join(place.reasons), code=place.code)
