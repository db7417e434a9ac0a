"""One browser tab, which shows a page's HTML each time that it comes to rest."""

import asyncio
import base64
import contextlib
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from playwright.async_api import Browser, BrowserContext, Error, Page

from citewell.errors import CitewellError
from citewell_worker.text.document import MAX_BYTES, MAX_HTML_BYTES

_POLL_SECONDS = 0.08
# Text this short may be only a menu, with the rest still to come from a timer.
_SHORT_CHARS = 600
_SHORT_REST_SECONDS = 1.2
# Some pages poll or tick for ever.
_BUSY_REST_SECONDS = 2.5
_GIVE_UP_REST_SECONDS = 6
_UNWANTED = ("Image", "Font", "Media")
_STATE = """[location.href, document.readyState, document.body ? document.body.innerText.length : 0,
    document.scripts.length > 0 || !!document.querySelector("meta[http-equiv=refresh i]")]"""
_HTML = f"document.documentElement.outerHTML.slice(0, {MAX_HTML_BYTES + 1})"

Check = Callable[[str], Awaitable[None]]
View = tuple[bytes, str]
"""A body and its content type."""


class Tab:
    def __init__(self, use: object) -> None:
        self.use = use
        self.pages = 0
        self._context: BrowserContext | None = None
        self._check: Check | None = None
        self._refusal: CitewellError | None = None
        self._loading: set[str] = set()
        self._frame = ""
        self._documents = 0
        self._status = 200
        self._file: asyncio.Task[View] | None = None
        self._crashed: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    async def open(self, browser: Browser, gate: str, user_agent: str) -> None:
        self._context = await browser.new_context(
            # Without this rule, loopback addresses would skip the proxy.
            proxy={"server": gate, "bypass": "<-loopback>"},
            user_agent=user_agent,
            accept_downloads=False,
            service_workers="block",
        )
        self._page = await self._context.new_page()
        self._page.once("crash", lambda _: self._crashed.set_result(None))
        self._context.on("page", _close_pop_up)
        self._session = session = await self._context.new_cdp_session(self._page)
        session.on("Fetch.requestPaused", self._on_paused)
        session.on("Network.requestWillBeSent", self._on_request)
        session.on("Network.loadingFinished", lambda event: self._loading.discard(event["requestId"]))
        session.on("Network.loadingFailed", lambda event: self._loading.discard(event["requestId"]))
        patterns = [{"resourceType": kind} for kind in ("Document", *_UNWANTED)]
        patterns.append({"resourceType": "Document", "requestStage": "Response"})
        await asyncio.gather(
            session.send("Network.enable"),
            session.send("Network.setCacheDisabled", {"cacheDisabled": True}),
            session.send("Fetch.enable", {"patterns": patterns}),
        )
        self._frame = (await session.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]

    async def views(self, url: str, seconds: float, check: Check) -> AsyncGenerator[View]:
        """Ends when the page stops changing. `check` sees each address before the tab goes there."""
        self.pages += 1
        self._check, self._refusal, self._documents, self._file = check, None, 0, None
        self._loading.clear()
        ends_at = time.monotonic() + seconds
        went = await self._send("Page.navigate", {"url": url}, ends_at)
        seen = shown = None
        changed_at = shown_at = time.monotonic()
        while not self._refusal and not self._file and not went.get("errorText"):
            href, readiness, length, has_scripts = await self._value(_STATE, ends_at) or (
                "",
                "loading",
                0,
                True,
            )
            now = time.monotonic()
            if (state := (self._documents, href, length)) != seen:
                seen, changed_at = state, now
            rest = now - changed_at
            is_busy = readiness == "loading" or bool(self._loading)
            needed = _BUSY_REST_SECONDS if is_busy else _SHORT_REST_SECONDS if length < _SHORT_CHARS else 0
            is_over = now > ends_at or (not is_busy and (not has_scripts or rest > _GIVE_UP_REST_SECONDS))
            is_due = (
                rest > needed
                or is_over
                or (length >= _SHORT_CHARS and now - shown_at > 2 * _BUSY_REST_SECONDS)
            )
            if is_due and state != shown and self._status < 300 and href.startswith("http"):
                shown, shown_at = state, now
                documents, html = self._documents, await self._value(_HTML, ends_at)
                if isinstance(html, str) and documents == self._documents:
                    yield html.encode(errors="replace"), "text/html; charset=utf-8"
                    # Time spent on reading it was not the page's.
                    ends_at += time.monotonic() - now
            if is_over:
                break
            await asyncio.sleep(max(_POLL_SECONDS, min(rest / 4, 0.4)))
        if self._refusal:
            raise self._refusal
        if self._file:
            yield await asyncio.wait_for(self._file, 4 * seconds)

    async def run(self, expression: str) -> Any:
        return await self._value(expression, time.monotonic() + 10)

    async def _send(self, method: str, parameters: dict[str, Any], ends_at: float) -> dict[str, Any]:
        """Raises as soon as the page crashes, after which no reply would come."""
        reply = asyncio.create_task(self._session.send(method, parameters))
        try:
            async with asyncio.timeout(max(ends_at - time.monotonic(), 2)):
                await asyncio.wait([reply, self._crashed], return_when=asyncio.FIRST_COMPLETED)
            if not reply.done():
                raise Error("The page crashed.")
            return reply.result()
        finally:
            reply.cancel()

    async def _value(self, expression: str, ends_at: float) -> Any:
        """None if the page is being replaced."""
        try:
            reply = await self._send(
                "Runtime.evaluate", {"expression": expression, "returnByValue": True}, ends_at
            )
        except Error:
            if self._page.is_closed() or self._crashed.done():
                raise
            return None
        return reply["result"].get("value")

    def _on_request(self, event: dict[str, Any]) -> None:
        may_fill = event.get("type") in ("Document", "Script", "XHR", "Fetch")
        if may_fill and event.get("frameId") == self._frame and event["request"]["url"].startswith("http"):
            self._loading.add(event["requestId"])

    async def _on_paused(self, event: dict[str, Any]) -> None:
        """Sees unwanted requests, and each document twice: before it is asked for, and when it answers."""
        request = {"requestId": event["requestId"]}
        is_wanted = event["resourceType"] == "Document"
        if is_wanted and event["frameId"] == self._frame and self._check:
            if status := event.get("responseStatusCode"):
                self._status = status
                self._documents += 1
                self._loading &= {event.get("networkId")}
                headers = {header["name"].lower(): header["value"] for header in event["responseHeaders"]}
                if (
                    status == 200
                    and "html" not in (content_type := headers.get("content-type", "html")).lower()
                ):
                    self._file = asyncio.create_task(self._download(request, content_type))
                    return
            else:
                is_wanted = await self._may_go(self._check, event["request"])
        with contextlib.suppress(Error):
            if is_wanted:
                await self._session.send("Fetch.continueRequest", request)
            else:
                await self._session.send("Fetch.failRequest", {**request, "errorReason": "Aborted"})

    async def _may_go(self, check: Check, request: dict[str, Any]) -> bool:
        try:
            await check(request["url"] + request.get("urlFragment", ""))
        except CitewellError as error:
            # A check may outlast its page.
            if check is self._check:
                self._refusal = error
            return False
        return True

    async def _download(self, request: dict[str, Any], content_type: str) -> View:
        """Takes a PDF or other file from behind a challenge. The browser would only display it."""
        stream = (await self._session.send("Fetch.takeResponseBodyAsStream", request))["stream"]
        body = bytearray()
        while len(body) <= MAX_BYTES:
            part = await self._session.send("IO.read", {"handle": stream, "size": 2**20})
            body += base64.b64decode(part["data"]) if part.get("base64Encoded") else part["data"].encode()
            if part["eof"]:
                break
        await self._session.send("Fetch.failRequest", {**request, "errorReason": "Aborted"})
        return bytes(body), content_type

    async def clear(self) -> bool:
        """Stops the page and forgets its cookies. Returns whether the tab can be used again."""
        self._check = None
        if self._file or self._crashed.done() or not self.pages or not self._context:
            return False
        try:
            await self._page.goto("about:blank", wait_until="commit", timeout=3000)
            await asyncio.wait_for(self._context.clear_cookies(), 3)
        except (Error, TimeoutError):
            return False
        return True

    async def close(self) -> None:
        if self._context:
            with contextlib.suppress(Error, TimeoutError):
                await asyncio.wait_for(self._context.close(), 5)


async def _close_pop_up(page: Page) -> None:
    with contextlib.suppress(Error):
        await page.close()
