"""HTTP to one server: keys, errors, paging, and riding out a restart."""

import asyncio
import time
from collections.abc import AsyncGenerator, Collection, Mapping
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from citewell import home
from citewell.client.errors import Unreachable, refusal
from citewell.errors import Invalid, TimedOut, Unauthorized, Unavailable
from citewell.schemas.common import Event

M = TypeVar("M", bound=BaseModel)

# Long polls last 30 s and idle streams get a keep-alive every 15 s, so silence this long is a dead link.
_READ_SECONDS = 60
_SLOW_WORK_SECONDS = 600
_PAGE_SIZE = 200


def route(*parts: str) -> str:
    """An id or a name is one segment of the path, whatever it holds."""
    if blank := [part for part in parts if not part.strip(".")]:
        raise Invalid(f"{blank[0]!r} is not an id or a name.")
    return "/v1/" + "/".join(quote(part, safe="") for part in parts)


def _address(url: str | None) -> httpx.URL:
    if not url:
        raise Unreachable("No server is running here. Start `citewell serve`, or set CITEWELL_URL.")
    try:
        address = httpx.URL(url.rstrip("/").removesuffix("/v1"))
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise Invalid("The server's address (CITEWELL_URL) must look like http://127.0.0.1:8000.")
    return address


class Transport:
    def __init__(
        self, url: str | None = None, api_key: str | None = None, *, reconnect_seconds: float = 60
    ) -> None:
        """Defaults to `CITEWELL_URL` and `CITEWELL_API_KEY`, then to this machine's `citewell serve`.

        A server that has answered before is waited for, up to `reconnect_seconds`, when it goes away.
        """
        address = _address(url or home.server_url())
        self.url = str(address.copy_with(userinfo=b""))
        self.key = (api_key or home.given_key() or home.admin_key(self.url) or "").strip()
        if not (self.key and self.key.isascii() and self.key.isprintable()):
            raise Unauthorized(f"Set CITEWELL_API_KEY to a key for {self.url}.")
        self._reconnect_seconds = reconnect_seconds
        self._has_answered = False
        self._http = httpx.AsyncClient(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.key}"},
            timeout=httpx.Timeout(_READ_SECONDS, connect=10),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
            trust_env=address.host not in home.LOOPBACK,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def request(
        self,
        method: str,
        path: str,
        *,
        json: Any = None,
        params: Mapping[str, Any] | None = None,
        data: Mapping[str, Any] | None = None,
        files: Any = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
    ) -> httpx.Response:
        """Any route. A call that may have arrived is sent again only if that is harmless."""
        repeatable = repeatable or method == "GET" or "Idempotency-Key" in (headers or {})
        patience = _READ_SECONDS if "wait" in (params or {}) else _SLOW_WORK_SECONDS
        failing_since = None
        while True:
            try:
                response = await self._http.request(
                    method,
                    path,
                    json=_jsonable(json),
                    params={name: value for name, value in (params or {}).items() if value is not None}
                    or None,
                    data=data,
                    files=files,
                    headers=headers,
                    timeout=httpx.Timeout(patience, connect=10),
                )
                return await self._checked(response)
            except (httpx.TransportError, Unavailable) as error:
                may_retry = repeatable or isinstance(error, httpx.ConnectError)
                failing_since = await self._pause(error, failing_since, may_retry)

    async def _checked(self, response: httpx.Response) -> httpx.Response:
        if response.is_success:
            self._has_answered = True
            return response
        await response.aread()
        raise refusal(response)

    async def _pause(self, error: Exception, since: float | None, may_retry: bool = True) -> float:
        """Waits before another try and returns when the trouble began, or raises if that is too long ago."""
        since = since or time.monotonic()
        waited = time.monotonic() - since
        if may_retry and self._has_answered and waited < self._reconnect_seconds:
            await asyncio.sleep(min(0.1 + waited / 2, 2))
            return since
        if isinstance(error, Unavailable):
            raise error
        cause = str(error) or type(error).__name__
        raise Unreachable(f"Cannot reach Citewell at {self.url}: {cause}") from error

    async def _call(self, kind: type[M], method: str, path: str, **arguments: Any) -> M:
        return kind.model_validate_json((await self.request(method, path, **arguments)).content)

    async def _poll(self, kind: type[M], path: str, busy: Collection[str], timeout: float | None = None) -> M:
        """What is at `path`, once its status is not among `busy`."""
        try:
            async with asyncio.timeout(timeout):
                while True:
                    found = (await self.request("GET", path, params={"wait": 30})).json()
                    if found["status"] not in busy:
                        return kind.model_validate(found)
        except TimeoutError:
            raise TimedOut(f"{path.rpartition('/')[2]} is still running after {timeout} s.") from None

    async def _list(self, kind: type[M], path: str, **params: Any) -> AsyncGenerator[M]:
        while True:
            part = (await self.request("GET", path, params={"limit": _PAGE_SIZE, **params})).json()
            for item in part["data"]:
                yield kind.model_validate(item)
            if not part["next"]:
                return
            params["after"] = part["next"]

    async def _follow(self, path: str, after: int) -> AsyncGenerator[Event]:
        """The events of the job or batch at `path`, each once, across any number of connections."""
        failing_since = None
        while True:
            try:
                async with self._http.stream(
                    "GET", f"{path}/events", params={"after": after}, headers={"Accept": "text/event-stream"}
                ) as response:
                    await self._checked(response)
                    failing_since = None
                    async for data in _frames(response):
                        event = Event.model_validate_json(data)
                        after = event.seq
                        yield event
            except (httpx.TransportError, Unavailable) as error:
                failing_since = await self._pause(error, failing_since)
                continue
            # A stream also closes cleanly when the server is restarting.
            if (await self.request("GET", path)).json()["finished_at"]:
                async for event in self._list(Event, f"{path}/events", after=after):
                    yield event
                return
            await asyncio.sleep(0.1)


def _jsonable(value: Any) -> Any:
    try:
        return to_jsonable_python(value, inf_nan_mode="strings")
    except ValueError as error:
        raise Invalid(f"This cannot be sent as JSON: {error}") from error


async def _frames(response: httpx.Response) -> AsyncGenerator[bytes]:
    """`aiter_lines` would also split at U+2028, which a page's text may hold."""
    rest = b""
    async for chunk in response.aiter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                yield line.removeprefix(b"data:")
