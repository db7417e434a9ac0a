"""Wakes this process's watchers: one Redis subscription, with a slow poll in case a wake-up is lost."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import psycopg
import redis.asyncio

from citewell.errors import Unauthorized, Unavailable
from citewell.schemas.common import Event
from citewell.store import events, keys
from citewell.store.db import Store, Tx

READ_LIMIT = 500
TABLES = {"job": "jobs", "batch": "batches"}


class SharedEvent(Event):
    """One object serves every watcher, so that it is encoded once."""

    @cached_property
    def encoded(self) -> str:
        # As ASCII, because some clients also split lines at U+2028.
        return self.model_dump_json(ensure_ascii=True)


class Read(NamedTuple):
    events: list[SharedEvent]
    ended: bool
    changed: asyncio.Event
    """Set once there may be more."""


class Position(NamedTuple):
    after: int
    changed: asyncio.Event
    caught_up: bool
    """There is nothing to read until `changed` is set."""


@dataclass
class Watch:
    """What the watchers of one id share."""

    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Replaced at each wake-up. Take it before reading, so that no change falls between read and wait."""
    reads: dict[Position, tuple[asyncio.Task[Read], asyncio.Event]] = field(default_factory=dict)
    """Each read under way, with an event that is set when it is done."""
    polled_seq: int | None = -1
    watchers: int = 0

    def wake(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


def _kind(watched_id: str) -> str:
    return watched_id.partition("_")[0]


def _read(tx: Tx, stream_id: str, after: int) -> tuple[list[SharedEvent], bool]:
    """Events, and whether the stream has ended with them."""
    head = tx.first(
        f"SELECT last_seq, finished_at FROM {TABLES[_kind(stream_id)]} WHERE id = %s", (stream_id,)
    )
    if not head:
        return [], True
    stored = events.read(tx, stream_id, after, READ_LIMIT) if head["last_seq"] > after else []
    found = [SharedEvent(**dict(event)) for event in stored]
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
        self._requests: dict[str, set[asyncio.Timeout]] = {}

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
                for task, _ in watch.reads.values():
                    task.cancel()

    @asynccontextmanager
    async def until_revoked(self, key_id: str) -> AsyncIterator[None]:
        """Cancels what runs inside, and raises `Unauthorized`, when the key is revoked."""
        requests = self._requests.setdefault(key_id, set())
        try:
            async with asyncio.timeout(None) as request:
                requests.add(request)
                try:
                    yield
                finally:
                    requests.discard(request)
                    if not requests and self._requests.get(key_id) is requests:
                        del self._requests[key_id]
        except TimeoutError:
            if request.expired():
                raise Unauthorized("This API key was revoked.") from None
            raise

    def _revoke(self, key_id: str) -> None:
        for request in self._requests.pop(key_id, ()):
            request.reschedule(0)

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

    async def follow(self, stream_id: str, after: int = 0) -> AsyncGenerator[SharedEvent]:
        """Watchers at one position share the wait and the read, so an event wakes each of them once."""
        with self.watch(stream_id) as watch:
            position = Position(after, watch.changed, caught_up=False)
            while True:
                task, done = watch.reads.get(position) or self._start_read(watch, stream_id, position)
                await done.wait()
                found, ended, changed = task.result()
                for event in found:
                    yield event
                    after = event.seq
                if ended:
                    return
                position = Position(after, changed, len(found) < READ_LIMIT)

    def _start_read(
        self, watch: Watch, stream_id: str, position: Position
    ) -> tuple[asyncio.Task[Read], asyncio.Event]:
        async def read() -> Read:
            if position.caught_up:
                await self.sleep(position.changed)
            changed = watch.changed
            try:
                return Read(*await self.store.run(_read, stream_id, position.after), changed)
            except psycopg.OperationalError:
                # The poll wakes us when Postgres is back.
                watch.polled_seq = -1
                return Read([], False, changed)

        def finish(task: asyncio.Task[Read]) -> None:
            # A failure that no watcher is left to see is not worth asyncio's warning.
            if not task.cancelled():
                task.exception()
            watch.reads.pop(position)[1].set()

        task = asyncio.create_task(read())
        task.add_done_callback(finish)
        watch.reads[position] = task, asyncio.Event()
        return watch.reads[position]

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
                        # A key's only wake-up is its revocation.
                        self._revoke(watched_id)

    async def poll(self) -> None:
        """Wakes whoever may have missed a change. One query covers every watched stream."""
        watches = dict(self._watches)
        with suppress(psycopg.OperationalError):
            seqs = await self.store.run(_last_seqs, list(watches)) if watches else {}
            for watched_id, watch in watches.items():
                if watched_id not in seqs or seqs[watched_id] != watch.polled_seq:
                    watch.polled_seq = seqs.get(watched_id)
                    watch.wake()
            if self._requests:
                for key_id in await self.store.run(keys.revoked, list(self._requests)):
                    self._revoke(key_id)
