"""Wakes this process's watchers: one Redis subscription, with a slow poll in case a wake-up is lost."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psycopg
import redis.asyncio

from citewell.errors import Unavailable
from citewell.schemas.common import Event
from citewell.store import events
from citewell.store.db import Store, Tx

READ_LIMIT = 500
TABLES = {"job": "jobs", "batch": "batches"}

Read = tuple[list[Event], bool]
"""Events, and whether the stream has ended with them."""


@dataclass
class Watch:
    """What the watchers of one id share."""

    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Replaced at each wake-up. Take it before reading, so that no change falls between read and wait."""
    reads: dict[int, asyncio.Task[Read]] = field(default_factory=dict)
    """Begun since the last wake-up, by position."""
    polled_seq: int | None = -1
    watchers: int = 0

    def wake(self) -> None:
        self.changed.set()
        self.changed, self.reads = asyncio.Event(), {}


def _kind(watched_id: str) -> str:
    return watched_id.partition("_")[0]


def _read(tx: Tx, stream_id: str, after: int) -> Read:
    head = tx.first(
        f"SELECT last_seq, finished_at FROM {TABLES[_kind(stream_id)]} WHERE id = %s", (stream_id,)
    )
    if not head:
        return [], True
    found = events.read(tx, stream_id, after, READ_LIMIT) if head["last_seq"] > after else []
    if not head["finished_at"]:
        return found, False
    return found, not found or found[-1].seq == head["last_seq"]


def _last_seqs(tx: Tx, ids: list[str]) -> dict[str, int]:
    rows = []
    for kind, table in TABLES.items():
        if wanted := [one for one in ids if _kind(one) == kind]:
            rows += tx.all(f"SELECT id, last_seq FROM {table} WHERE id = ANY(%s)", (wanted,))
    return {row["id"]: row["last_seq"] for row in rows}


class Hub:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.closing = False
        self._watches: dict[str, Watch] = {}

    @contextmanager
    def watch(self, watched_id: str) -> Iterator[Watch]:
        watch = self._watches.setdefault(watched_id, Watch())
        watch.watchers += 1
        try:
            yield watch
        finally:
            watch.watchers -= 1
            if not watch.watchers:
                del self._watches[watched_id]

    def close(self) -> None:
        """Has every watcher raise `Unavailable`, so that each can end its reply properly."""
        self.closing = True
        for watch in self._watches.values():
            watch.wake()

    async def sleep(self, changed: asyncio.Event) -> None:
        if not self.closing:
            await changed.wait()
        if self.closing:
            raise Unavailable("The server is restarting. Work that it accepted goes on.", code="restarting")

    async def follow(self, stream_id: str, after: int = 0) -> AsyncGenerator[Event]:
        with self.watch(stream_id) as watch:
            while True:
                changed = watch.changed
                try:
                    found, ended = await self._shared_read(watch, stream_id, after)
                except psycopg.OperationalError:
                    # The poll wakes us when Postgres is back.
                    watch.polled_seq = -1
                    found, ended = [], False
                for event in found:
                    yield event
                    after = event.seq
                if ended:
                    return
                if len(found) < READ_LIMIT:
                    await self.sleep(changed)

    async def _shared_read(self, watch: Watch, stream_id: str, after: int) -> Read:
        reads = watch.reads
        if after not in reads:
            reads[after] = asyncio.create_task(self.store.run(_read, stream_id, after))
            reads[after].add_done_callback(lambda _: reads.pop(after))
        return await asyncio.shield(reads[after])

    async def listen(self) -> None:
        """Passes wake-ups on until Redis goes away."""
        queue = self.store.queue
        client = redis.asyncio.Redis.from_url(queue.url, socket_connect_timeout=2, socket_timeout=None)
        with suppress(redis.RedisError, OSError):
            async with client, client.pubsub(ignore_subscribe_messages=True) as subscription:
                await subscription.subscribe(queue.channel)
                async for message in subscription.listen():
                    for watched_id in message["data"].decode().split():
                        if watch := self._watches.get(watched_id):
                            watch.wake()

    async def poll(self) -> None:
        """Wakes whoever may have missed a change. One query covers every watched stream."""
        watches = dict(self._watches)
        with suppress(psycopg.OperationalError):
            seqs = await self.store.run(_last_seqs, list(watches)) if watches else {}
            for watched_id, watch in watches.items():
                if watched_id not in seqs or seqs[watched_id] != watch.polled_seq:
                    watch.polled_seq = seqs.get(watched_id)
                    watch.wake()
