"""robots.txt, as RFC 9309 has it: fetched once a site for the whole fleet."""

import asyncio
import time
from collections import OrderedDict
from dataclasses import dataclass, field

import httpx
from protego import Protego

from citewell.errors import Refused, Unavailable
from citewell.store.cache import Entry
from citewell_worker.cache import Fetched, once
from citewell_worker.engine.contract import Attempt
from citewell_worker.fetch import http

_AGENT = "Citewell"
_MAX_BYTES = 512_000
_FLEET_SECONDS = 6 * 3600
_PROCESS_SECONDS = 300
_SITES_REMEMBERED = 500


@dataclass
class _Site:
    rules: Protego | None = None
    expires_at: float = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    failure: Refused | Unavailable | None = None
    failed_at: float = 0


class _Sites(OrderedDict[str, _Site]):
    pass


async def obey(attempt: Attempt, target: http.Target) -> float:
    """Returns the seconds that the site wants between requests. Raises `Refused` if the page is barred."""
    origin = f"{target.url.scheme}://{target.url.netloc.decode()}"
    sites = attempt.shared(_Sites)
    site = sites.setdefault(origin, _Site())
    sites.move_to_end(origin)
    if len(sites) > _SITES_REMEMBERED:
        sites.popitem(last=False)
    asked_at = time.monotonic()
    async with site.lock:
        if site.failure and site.failed_at > asked_at:
            raise type(site.failure)(site.failure.message, code=site.failure.code)
        if site.rules is None or site.expires_at < asked_at:
            try:
                entry, _ = await once(
                    attempt,
                    f"robots {origin}",
                    lambda: _fetch(attempt, origin),
                    max_age_seconds=_FLEET_SECONDS,
                )
            except (Refused, Unavailable) as failure:
                site.failure, site.failed_at = failure, time.monotonic()
                raise
            text = entry.value["text"]
            site.rules = (
                await asyncio.to_thread(Protego.parse, text) if len(text) > 10_000 else Protego.parse(text)
            )
            site.expires_at = asked_at + _PROCESS_SECONDS
    if not site.rules.can_fetch(str(target.url), _AGENT):
        raise Refused("The site's robots.txt does not allow reading this page.", code="robots")
    delay = site.rules.crawl_delay(_AGENT) or 0
    return min(delay, 86_400) if delay > 0 else 0


async def _fetch(attempt: Attempt, origin: str) -> Fetched:
    url, cookies, text = f"{origin}/robots.txt", httpx.Cookies(), ""
    for _ in range(6):
        try:
            target = await http.check(url, attempt.settings)
        except Refused:
            # It redirects to where we cannot go, which is as good as having none.
            break
        reply = await http.get(attempt, target, cookies, first_bytes=_MAX_BYTES)
        if reply.status >= 500:
            message = f"The site's robots.txt answered {reply.status}, so nothing on it may be read for now."
            raise Unavailable(message, code="robots")
        if not (onward := reply.redirect(target.url)):
            text = reply.body.decode("utf-8-sig", "replace") if reply.status < 300 else ""
            break
        url = onward
    return Fetched(Entry({"text": text}), _FLEET_SECONDS)
