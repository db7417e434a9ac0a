"""Fetches a thing once for the whole fleet. Whoever asks meanwhile waits; later, it is in the cache."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from citewell.errors import Refused, TimedOut, Unavailable
from citewell.store import cache
from citewell.store.cache import Entry
from citewell_worker.engine.contract import Again, Attempt

_BETWEEN_ATTEMPTS_SECONDS = 2


@dataclass(frozen=True)
class Fetched:
    entry: Entry
    lifetime_seconds: float
    private: bool = False
    """Only the step's owner may get it from the cache."""


def key_of(name: str, owner: str = "") -> bytes:
    return hashlib.sha256(f"{owner}\n{name}".encode(errors="replace")).digest()


async def once(
    attempt: Attempt,
    name: str,
    fetch: Callable[[], Awaitable[Fetched]],
    *,
    max_age_seconds: float,
    private: bool = False,
    waiting: Callable[[], AbstractContextManager[Any]] = nullcontext,
) -> tuple[Entry, bool]:
    """Returns the entry, and whether it came from the cache. `private` says that it is sure to be private."""
    step, store = attempt.step, attempt.store
    own = key_of(name, step.owner)
    keys = [own] if private else [key_of(name), own]
    since: datetime | None = None
    pause = 0.03
    while not (look := await store.run(cache.look, keys, step.id, max_age_seconds, since)).claimed:
        if look.entry:
            return look.entry, True
        if error := look.error:
            kind = TimedOut if error["code"] == TimedOut.code else Unavailable if error["again"] else Refused
            raise kind(error["message"], code=error["code"])
        since = since or look.at
        with waiting():
            await asyncio.sleep(pause)
        pause = min(pause * 1.3, 0.5)
    try:
        fetched = await fetch()
    except Again as again:
        # A step that has to wait must not hold up one that need not.
        if not again.waiting_for:
            await store.run(cache.hold, keys[0], step.id, _BETWEEN_ATTEMPTS_SECONDS)
        raise
    except (Refused, Unavailable) as failure:
        # Each step must meet a rate limit itself, to wait without failing.
        if failure.code != "rate_limited":
            told = {**failure.as_json(), "again": isinstance(failure, Unavailable)}
            await store.run(cache.fail, keys[0], step.id, told)
        raise
    key, owner = (own, step.owner) if private or fetched.private else (keys[0], None)
    await store.run(cache.put, key, fetched.entry, fetched.lifetime_seconds, owner)
    return fetched.entry, False
