"""Connections and transactions."""

import asyncio
import re
import secrets
import select
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, TypeVar

import orjson
import psycopg
from psycopg.adapt import Dumper, PyFormat
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb, set_json_dumps, set_json_loads
from pydantic import BaseModel

from citewell.errors import Invalid
from citewell.settings import Settings
from citewell.store.queue import Queue

P = ParamSpec("P")
T = TypeVar("T")
Row = dict[str, Any]
Params = Sequence[Any] | Mapping[str, Any] | None

_ESCAPED_NUL = re.compile(rb"(\\\\)|\\u0000")


def new_id(prefix: str) -> str:
    """Ids sort by time, so a list pages by id alone."""
    return f"{prefix}_{time.time_ns() // 1000:013x}{secrets.token_hex(6)}"


def _dump_json(value: Any) -> bytes:
    """Postgres takes neither NUL nor a lone surrogate, and outside text may hold both."""
    try:
        data = orjson.dumps(value, default=lambda model: model.model_dump(mode="json"))
    except TypeError:
        import json

        from pydantic_core import to_jsonable_python

        data = json.dumps(value, ensure_ascii=False, default=to_jsonable_python).encode(errors="replace")
    return _ESCAPED_NUL.sub(rb"\1", data) if b"\\u0000" in data else data


class _TextDumper(Dumper):
    def dump(self, obj: str) -> bytes:
        return obj.encode(errors="replace").replace(b"\0", b"")


def _connect(url: str) -> psycopg.Connection[Row]:
    # The TCP settings bound the wait on a server that vanished without closing its connections.
    connection = psycopg.connect(
        url, row_factory=dict_row, connect_timeout=5, keepalives_idle=10, tcp_user_timeout=20_000
    )
    set_json_dumps(_dump_json, connection)
    set_json_loads(orjson.loads, connection)
    connection.adapters.register_dumper(str, _TextDumper)
    connection.adapters.register_dumper(dict, connection.adapters.get_dumper(Jsonb, PyFormat.TEXT))
    return connection


def _has_hung_up(connection: psycopg.Connection[Row]) -> bool:
    """Postgres says nothing on an idle connection but goodbye, so this needs no round trip."""
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    return bool(poll.poll(0))


def is_passing(error: BaseException) -> bool:
    """Whether a database error may clear by itself: an outage, a deadlock, a full disk."""
    if not isinstance(error, psycopg.OperationalError):
        return False
    return error.sqlstate is None or error.sqlstate[:2] in ("08", "40", "53", "57")


def as_json(value: BaseModel | Sequence[Any] | Mapping[str, Any] | None) -> Jsonb | None:
    """A parameter for a jsonb column. A plain dict needs no wrapping."""
    return None if value is None else Jsonb(value)


class Tx:
    """One transaction, and the messages to send once it has committed."""

    def __init__(self, connection: psycopg.Connection[Row]) -> None:
        self.connection = connection
        self.ready_steps: list[tuple[int, str]] = []
        """Step ids, each with its queue."""
        self.wake_ups: set[str] = set()
        """Ids of the jobs, batches and steps that someone may be watching."""

    def execute(self, sql: str, params: Params = None) -> int:
        """Returns the number of rows changed."""
        return self.connection.execute(sql, params).rowcount

    def all(self, sql: str, params: Params = None) -> list[Row]:
        return self.connection.execute(sql, params).fetchall()

    def first(self, sql: str, params: Params = None) -> Row | None:
        return self.connection.execute(sql, params).fetchone()

    def value(self, sql: str, params: Params = None) -> Any:
        """The first column of the first row, or None."""
        row = self.first(sql, params)
        return next(iter(row.values())) if row else None


class Store:
    def __init__(self, settings: Settings, *, connections: int = 8) -> None:
        if not settings.database_url or not settings.redis_url:
            raise Invalid("Set CITEWELL_DATABASE_URL and CITEWELL_REDIS_URL.", code="bad_setting")
        self.queue = Queue(settings.redis_url.get_secret_value())
        self._threads = ThreadPoolExecutor(connections, thread_name_prefix="store")
        self._url = settings.database_url.get_secret_value()
        # Not psycopg_pool: it reconnects in the background with back-off, seconds after Postgres is back.
        self._free = threading.Semaphore(connections)
        self._idle: list[psycopg.Connection[Row]] = []

    def _take(self) -> psycopg.Connection[Row]:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return _connect(self._url)
            if not _has_hung_up(connection):
                return connection
            connection.close()

    @contextmanager
    def transaction(self, *, autocommit: bool = False) -> Iterator[Tx]:
        """Commits unless the block raises. Raises `psycopg.OperationalError` while Postgres is away.

        With `autocommit` each statement stands alone, which saves two round trips.
        """
        if not self._free.acquire(timeout=30):
            raise psycopg.OperationalError("every database connection is busy")
        try:
            connection = self._take()
            try:
                if connection.autocommit != autocommit:
                    connection.autocommit = autocommit
                tx = Tx(connection)
                yield tx
                connection.commit()
            except BaseException:
                try:
                    connection.rollback()
                except psycopg.Error:
                    connection.close()
                raise
            finally:
                if not connection.closed:
                    self._idle.append(connection)
        finally:
            self._free.release()
        self.queue.send(tx.ready_steps, tx.wake_ups)

    def call(self, function: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a store function in a transaction of its own."""
        with self.transaction() as tx:
            return function(tx, *args, **kwargs)

    async def run(self, function: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """`call`, off the event loop."""
        return await asyncio.wrap_future(self._threads.submit(lambda: self.call(function, *args, **kwargs)))

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        while self._idle:
            self._idle.pop().close()
        self.queue.close()
