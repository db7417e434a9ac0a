"""One plain GET, under limits of time and size."""

import asyncio
import contextlib
import ssl
import zlib
from dataclasses import dataclass

import httpx

from citewell.errors import Refused, TimedOut, Unavailable
from citewell.settings import Settings
from citewell_worker.engine.contract import Attempt
from citewell_worker.fetch.addresses import is_public, vet
from citewell_worker.fetch.guard import guard
from citewell_worker.search.urls import allowed, is_web
from citewell_worker.text.document import MAX_BYTES, MAX_HTML_BYTES
from citewell_worker.wire import user_agent

MAX_SECONDS = 300
MAX_REDIRECTS = 10
MAX_URL_CHARS = 8192
# A body earns more time at this rate, so a large file on a slow link arrives and a drip does not.
_SLOWEST_BYTES_A_SECOND = 10_000
_ERROR_BYTES = 200_000


@dataclass(frozen=True)
class Target:
    """An address that may be fetched."""

    url: httpx.URL
    private: bool


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    body: bytes

    def redirect(self, url: httpx.URL) -> str | None:
        if self.status not in (301, 302, 303, 307, 308) or "location" not in self.headers:
            return None
        try:
            return str(url.join(self.headers["location"]))
        except (httpx.InvalidURL, ValueError):
            raise Refused("The page redirects to an address that is not valid.", code="bad_url") from None


async def check(url: str, settings: Settings) -> Target:
    """Raises `Refused`, saying why `url` may not be fetched."""
    try:
        parsed = httpx.URL(url.strip()) if is_web(url) and len(url) <= MAX_URL_CHARS else None
    except (httpx.InvalidURL, ValueError):
        parsed = None
    if not parsed or not parsed.raw_host:
        raise Refused("Only http and https addresses of up to 8,192 characters can be read.", code="bad_url")
    if parsed.userinfo:
        raise Refused("An address with a name or password in it is not read.", code="bad_url")
    if not allowed(str(parsed), exclude=settings.blocklist):
        raise Refused("The site is listed in CITEWELL_BLOCKLIST.", code="blocklist")
    addresses = await vet(parsed.raw_host.decode(), settings, settings.allow_networks)
    # A name that only the proxy can look up may lead anywhere.
    return Target(parsed, private=not addresses or not all(map(is_public, addresses)))


async def get(
    attempt: Attempt, target: Target, cookies: httpx.Cookies, *, first_bytes: int | None = None
) -> Reply:
    """Follows no redirect. With `first_bytes`, a longer body is cut and not refused."""
    seconds = attempt.settings.fetch_seconds
    headers = {
        "User-Agent": user_agent(attempt.settings),
        "Accept": "text/html,application/xhtml+xml,application/pdf;q=0.9,*/*;q=0.8",
        "Accept-Encoding": "gzip",
    }
    request = httpx.Request("GET", target.url, headers=headers, cookies=cookies)
    clock = asyncio.get_running_loop().time
    started = clock()
    try:
        async with asyncio.timeout(seconds) as deadline:
            response = await guard(attempt, private=target.private).handle_async_request(request)
            async with contextlib.aclosing(response):
                response.request = request
                if "set-cookie" in response.headers:
                    cookies.extract_cookies(response)
                body = _Body(response, first_bytes)
                async for data in response.aiter_raw():
                    if not body.add(data):
                        break
                    earned = min(
                        seconds + response.num_bytes_downloaded / _SLOWEST_BYTES_A_SECOND, MAX_SECONDS
                    )
                    deadline.reschedule(min(clock() + seconds, started + earned))
                return Reply(response.status_code, response.headers, b"".join(body.parts))
    except TimeoutError:
        raise TimedOut(f"The site was too slow: gave up after {clock() - started:.0f} seconds.") from None
    except zlib.error as error:
        raise Refused("The site sent a damaged page.", code="broken") from error
    except (httpx.HTTPError, ssl.SSLError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise Refused("The site's certificate is not valid.", code="certificate") from error
        raise Unavailable(
            f"The site cannot be reached ({str(error)[:200] or type(error).__name__})."
        ) from error


class _Body:
    """Unpacks as it goes, since httpx would unpack a bomb whole."""

    def __init__(self, response: httpx.Response, first_bytes: int | None) -> None:
        self.parts: list[bytes] = []
        self._size = 0
        self._cut_at = first_bytes or (None if response.is_success else _ERROR_BYTES)
        media_type = response.headers.get("content-type", "").lower()
        self._limit = self._cut_at or (MAX_HTML_BYTES if "html" in media_type else MAX_BYTES)
        is_packed = response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
        self._unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32) if is_packed else None
        if self._cut_at:
            return
        if media_type.startswith(("video/", "audio/", "image/")):
            raise Refused("This is an image, a sound or a video, with no text to read.", code="unsupported")
        if (length := response.headers.get("content-length", "")).isdecimal() and int(length) > MAX_BYTES:
            raise self._too_large(MAX_BYTES)

    def add(self, data: bytes) -> bool:
        """Returns whether more is wanted."""
        if not self.parts and not self._cut_at and data.startswith(b"%PDF"):
            self._limit = MAX_BYTES
        if self._unpacker:
            data = self._unpacker.decompress(data, self._limit - self._size + 1)
        self.parts.append(data)
        self._size += len(data)
        if self._size > self._limit and not self._cut_at:
            raise self._too_large(self._limit)
        return self._size <= self._limit and not (
            self._unpacker and self._unpacker.eof and self._unpacker.unused_data
        )

    @staticmethod
    def _too_large(limit: int) -> Refused:
        return Refused(f"The page is over the limit of {limit // 10**6} MB.", code="too_large")
