"""Calls to search providers and readers. The operator chose their addresses, so no guard applies."""

import asyncio
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from importlib.metadata import version
from typing import Any

import httpx
import orjson

from citewell.errors import CitewellError, KeyRejected, RateLimited, Refused, TimedOut, Unavailable
from citewell.settings import Settings
from citewell_worker.engine.contract import Attempt

# More idle connections than this make httpx's pool slow.
LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20)
_VERSION = version("citewell")


@cache
def tls() -> ssl.SSLContext:
    """Loading the certificates is slow, so every client shares one context."""
    return httpx.create_ssl_context()


def user_agent(settings: Settings) -> str:
    return f"Citewell/{_VERSION} (research crawler{'; ' + settings.contact if settings.contact else ''})"


def new_client(transport: httpx.AsyncBaseTransport) -> httpx.AsyncClient:
    """A client that all jobs can share, since it keeps no cookies."""
    no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
    return httpx.AsyncClient(transport=transport, cookies=no_cookies, trust_env=False, timeout=30)


def retry_after(headers: httpx.Headers) -> float | None:
    value = headers.get("retry-after", "").strip()
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    try:
        return max(0.0, (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds())
    except (ValueError, TypeError):
        return None


class _Clients:
    def __init__(self) -> None:
        self._clients: dict[str | None, httpx.AsyncClient] = {}

    def through(self, proxy: str | None) -> httpx.AsyncClient:
        if proxy not in self._clients:
            self._clients[proxy] = new_client(httpx.AsyncHTTPTransport(tls(), limits=LIMITS, proxy=proxy))
        return self._clients[proxy]

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()


Classify = Callable[["Call", httpx.Response], CitewellError | None]
"""Names the failures that a provider reports in its own way. None leaves a reply to the usual rules."""


@dataclass(frozen=True)
class Call:
    """One use of a provider. Its errors name the provider and the setting to mend, and never the key."""

    attempt: Attempt
    name: str
    label: str
    url: str
    key: str | None
    seconds: float

    @property
    def bearer(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}

    def at(self, path: str) -> str:
        """The address of `path`, whether or not the operator's address already holds its start."""
        overlap = next((path[:end] for end in range(len(path), 1, -1) if self._ends_with(path, end)), "")
        return self.url + path.removeprefix(overlap)

    def _ends_with(self, path: str, end: int) -> bool:
        return path[end : end + 1] in ("", "/") and httpx.URL(self.url).path.endswith(path[:end])

    async def send(
        self,
        url: str,
        *,
        params: dict[str, Any] | None = None,
        body: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        classify: Classify | None = None,
    ) -> httpx.Response:
        """POST if there is a `body`, else GET. Values that are None or empty are left out."""
        settings = self.attempt.settings
        if self.key and not (self.key.isascii() and self.key.isprintable()):
            raise self.bad_key()
        proxy = settings.proxy_for(url)
        client = self.attempt.shared(_Clients).through(proxy)
        try:
            async with asyncio.timeout(self.seconds):
                response = await client.request(
                    "GET" if body is None else "POST",
                    url,
                    params=params and _given(params),
                    json=body and _given(body),
                    headers={
                        "User-Agent": user_agent(settings),
                        "Accept": "application/json",
                        **(headers or {}),
                    },
                    timeout=None,
                )
        except TimeoutError:
            raise TimedOut(f"{self.label} did not answer within {self.seconds:g} seconds.") from None
        except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError) as error:
            check = self._check_address + (" It was called through CITEWELL_PROXY." if proxy else "")
            reason = self._hide(str(error)) or type(error).__name__
            raise Unavailable(f"{self.label} cannot be reached ({reason}). {check}") from None
        with self.reading():
            failure = classify(self, response) if classify else None
        if failure or not response.is_success:
            raise failure or self.failure(response)
        return response

    async def json(self, url: str, **request: Any) -> Any:
        response = await self.send(url, **request)
        with self.reading():
            return response.json()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns a reply of the wrong shape into the provider's failure."""
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, SyntaxError) as error:
            message = f"{self.label} sent a reply that is not in its usual form. {self._check_address}"
            raise Unavailable(message, code="bad_reply") from error

    def failure(self, response: httpx.Response, status: int | None = None) -> CitewellError:
        """The usual meaning of a status."""
        status = status or response.status_code
        if status == 401:
            return self.bad_key()
        if status == 402:
            return self.out_of_credit()
        message = f"{self.label} answered {status}{self.said(response)}."
        if status == 429:
            return RateLimited(message, retry_after_seconds=retry_after(response.headers))
        if status == 408 or status >= 500:
            return Unavailable(message)
        if status < 400 or status in (404, 405):
            return Refused(f"{message} {self._check_address}", code="bad_setting")
        return Refused(message)

    def bad_key(self) -> CitewellError:
        if variable := Settings.variable(f"{self.name}_api_key"):
            return KeyRejected(f"{self.label} rejected the key. Check {variable}.")
        return Refused(f"{self.label} asks for a password. {self._check_address}", code="bad_setting")

    def out_of_credit(self) -> KeyRejected:
        variable = Settings.variable(f"{self.name}_api_key") or "the provider"
        return KeyRejected(
            f"{self.label} has no credit left. Add some, or change {variable}.", code="out_of_credit"
        )

    def said(self, response: httpx.Response) -> str:
        """The provider's own words on a failure, to end a sentence with."""
        found: Any = body_of(response)
        while isinstance(found, dict):
            found = next(
                (found[name] for name in ("error", "detail", "message", "msg") if found.get(name)), None
            )
        return f": {self._hide(' '.join(found.split()))[:200].rstrip('.')}" if isinstance(found, str) else ""

    def _hide(self, text: str) -> str:
        return text.replace(self.key, "…") if self.key else text

    @property
    def _check_address(self) -> str:
        if self.attempt.settings.address_of(self.name):
            return f"Check {Settings.variable(f'{self.name}_url')}."
        return "Check the network, or set CITEWELL_PROXY."


def body_of(response: httpx.Response) -> dict[str, Any]:
    """A reply's JSON object, or an empty one if it is anything else."""
    try:
        body = orjson.loads(response.content)
    except orjson.JSONDecodeError:
        return {}
    return body if isinstance(body, dict) else {}


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "", [], ())}
