"""The only way out for a URL that came from a user, a search result or a page."""

import contextlib
from collections.abc import Sequence
from typing import Any

import httpcore
import httpx

from citewell.settings import Settings
from citewell_worker.engine.contract import Attempt
from citewell_worker.fetch.addresses import Network, vet
from citewell_worker.fetch.gate import REFUSAL, Gate
from citewell_worker.wire import LIMITS, new_client, tls

_NEXT_ADDRESS_SECONDS = 2


class _Backend(httpcore.AnyIOBackend):
    def __init__(self, settings: Settings, networks: Sequence[Network]) -> None:
        self._settings = settings
        self._networks = networks

    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *args: Any, **kwargs: Any
    ) -> httpcore.AsyncNetworkStream:
        # IPv4 first, since a container often has an IPv6 address and no route for it.
        *others, last = sorted(
            await vet(host, self._settings, self._networks), key=lambda found: found.version
        )
        for address in others[:2]:
            with contextlib.suppress(httpcore.ConnectError, httpcore.ConnectTimeout):
                return await super().connect_tcp(str(address), port, _NEXT_ADDRESS_SECONDS)
        return await super().connect_tcp(str(last), port, timeout)


class Guard(httpx.AsyncBaseTransport):
    """A transport that reaches public addresses and `networks`, and raises `Refused` for any other."""

    def __init__(self, settings: Settings, networks: Sequence[Network]) -> None:
        self._settings = settings
        self._networks = networks
        self.gate = Gate(settings, networks)
        self.client = new_client(self)
        self._direct = httpx.AsyncHTTPTransport(tls(), limits=LIMITS)
        # httpx has no public way to choose the address that a name connects to. A test pins this one.
        self._direct._pool._network_backend = _Backend(settings, networks)
        self._proxied: httpx.AsyncHTTPTransport | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if not self._settings.proxy_for(str(request.url)):
            return await self._direct.handle_async_request(request)
        # The gate decides, but cannot say why.
        await vet(request.url.raw_host.decode(), self._settings, self._networks)
        gate = await self.gate.url()
        self._proxied = self._proxied or httpx.AsyncHTTPTransport(tls(), limits=LIMITS, proxy=gate)
        with contextlib.suppress(httpx.ProxyError):
            response = await self._proxied.handle_async_request(request)
            if REFUSAL not in response.headers and response.status_code != 407:
                return response
            await response.aclose()
        raise httpx.ProxyError("no connection through CITEWELL_PROXY")

    async def aclose(self) -> None:
        for part in (self._direct, self._proxied, self.gate):
            if part:
                await part.aclose()


class _Guards(dict[tuple[Any, ...], Guard]):
    """Settings can change while a worker runs, and a guard's open connections were vetted under its own."""

    async def aclose(self) -> None:
        for guard in self.values():
            await guard.aclose()


def guard(attempt: Attempt, *, private: bool) -> Guard:
    """Without `private`, not even the allowed networks can be reached, so what is read is safe to share."""
    settings = attempt.settings
    networks = settings.allow_networks if private else ()
    key = (
        networks,
        settings.proxy,
        settings.proxy_dns,
        settings.no_proxy,
        settings.blocklist,
        settings.fetch_seconds,
    )
    guards = attempt.shared(_Guards)
    if key not in guards:
        guards[key] = Guard(settings, networks)
    return guards[key]


async def client(attempt: Attempt) -> httpx.AsyncClient:
    """For webhooks. It follows no redirect, keeps no cookie, and is shared: do not close it."""
    return guard(attempt, private=True).client
