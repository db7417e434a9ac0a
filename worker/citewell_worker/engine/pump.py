"""Hands freed permits to parked steps, fairly, and wakes delayed steps on time."""

import heapq
import itertools
import logging
import secrets
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

import psycopg
import redis

from citewell.store import steps
from citewell.store.db import Row, Store, Tx, as_json
from citewell.store.limits import Limits
from citewell_worker.engine import transitions

log = logging.getLogger(__name__)

DELAYED = ""
"""Nudge this, in place of a service's name, to wake delayed steps."""
_AT_ONCE = 16


class Turns:
    """Single jobs go first. Then owners take turns, an owner's batches take turns, and older jobs lead.

    Each process keeps its own turns, and fair shares of each process add up to fair shares of the fleet.
    """

    def __init__(self) -> None:
        self._served: dict[tuple[str, str | None], int] = {}

    @staticmethod
    def _serve(served: dict[tuple[str, str | None], int], waiter: Row) -> None:
        turn = max(served.values(), default=0) + 1
        served[waiter["owner"], None] = served[waiter["owner"], waiter["batch_id"] or ""] = turn

    def order(self, waiters: Iterable[Row]) -> Iterator[Row]:
        """Takes waiters with the oldest job's first."""
        served = dict(self._served)
        lines: dict[tuple[int, str, str], deque[Row]] = defaultdict(deque)
        for waiter in waiters:
            lines[waiter["priority"], waiter["owner"], waiter["batch_id"] or ""].append(waiter)
        while lines:
            line = min(lines, key=lambda it: (it[0], served.get((it[1], None), 0), served.get(it[1:], 0)))
            waiter = lines[line].popleft()
            if not lines[line]:
                del lines[line]
            self._serve(served, waiter)
            yield waiter

    def served(self, waiter: Row) -> None:
        self._serve(self._served, waiter)


class Pump:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._limits = Limits(store.queue.redis)
        self._turns: dict[str, Turns] = defaultdict(Turns)
        self._changed = threading.Condition()
        self._due: dict[str, float] = {}
        self._delays: list[float] = []

    def nudge(self, service: str, after_seconds: float = 0) -> None:
        due = time.monotonic() + after_seconds
        with self._changed:
            if service == DELAYED:
                heapq.heappush(self._delays, due)
            else:
                self._due[service] = min(due, self._due.get(service, due))
            self._changed.notify()

    def _next(self) -> str:
        with self._changed:
            while True:
                now = time.monotonic()
                if self._delays and self._delays[0] <= now:
                    while self._delays and self._delays[0] <= now:
                        heapq.heappop(self._delays)
                    return DELAYED
                service = min(self._due, key=self._due.__getitem__, default=None)
                if service and self._due[service] <= now:
                    del self._due[service]
                    return service
                self._changed.wait(min([*self._delays[:1], *self._due.values()], default=now + 60) - now)

    def run(self) -> None:
        while True:
            service = self._next()
            try:
                if service == DELAYED:
                    with self._store.transaction(autocommit=True) as tx:
                        transitions.wake_delayed(tx)
                else:
                    self.pump(service)
            except (psycopg.OperationalError, redis.RedisError):
                pass  # The sweeper reports the outage, and nudges again after it.
            except Exception:
                log.exception("The pump failed")

    def pump(self, service: str) -> None:
        free = self._limits.call("peek", service)
        if "wait" not in free:
            # Redis was emptied, or a host will not be waited for: each step finds that out for itself.
            where = "state = 'waiting' AND service = %(service)s"
            self._store.call(steps.make_ready, where, {"service": service})
        elif free["wait"]:
            self._look_again(service, free["wait"])
        else:
            # They hold permits, so they must not sit behind a long queue.
            self._store.queue.send(self._store.call(self._grant, service), first=True)

    def _look_again(self, service: str, seconds: float) -> None:
        if seconds < 1:  # Otherwise the sweeper's nudge comes in time.
            self.nudge(service, seconds + 0.002)

    def _grant(self, tx: Tx, service: str) -> list[tuple[int, str]]:
        # Two pumps at once would book a permit each for the same step.
        tx.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", (service,))
        rows = tx.all(
            """SELECT id, priority, owner, batch_id, tokens FROM (
                   SELECT id, priority, owner, batch_id, tokens, row_number() OVER (
                       PARTITION BY priority, owner, batch_id ORDER BY job_id NULLS FIRST, id) AS place
                   FROM steps WHERE finished_at IS NULL AND state = 'waiting' AND service = %s) AS waiting
               WHERE place <= %s ORDER BY place, id""",
            (service, _AT_ONCE),
        )
        turns = self._turns[service]
        waiters = list(itertools.islice(turns.order(rows), _AT_ONCE))
        asking = [
            {"id": secrets.token_hex(6), "tokens": waiter["tokens"], "priority": waiter["priority"]}
            for waiter in waiters
        ]
        reply = self._limits.call("grant", service, waiters=asking)
        granted = {}
        for waiter, permit in zip(waiters, reply.get("permits") or [], strict=False):
            turns.served(waiter)
            granted[str(waiter["id"])] = permit | {"service": service}
        if "wait" in reply or len(granted) == _AT_ONCE:
            self._look_again(service, reply.get("wait", 0))
        elif not granted:
            del self._turns[service]
        if not granted:
            return []
        for row in steps.make_ready(
            tx,
            "state = 'waiting' AND service = %(service)s AND id = ANY(%(ids)s::bigint[])",
            {"service": service, "ids": [int(id) for id in granted], "granted": as_json(granted)},
            also="granted = %(granted)s -> id::text",
        ):
            del granted[str(row["id"])]
        for permit in granted.values():
            self._limits.call("give_back", service, permit=permit)
            self.nudge(service, 0.02)
        ready, tx.ready_steps = tx.ready_steps, []
        return ready
