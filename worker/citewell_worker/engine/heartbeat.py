"""Keeps a worker's lease and permits alive, and stops the attempts whose steps are no longer its own."""

import logging
import os
import socket
import threading
import time
from contextlib import suppress

import redis

from citewell import logs
from citewell.store.db import Store
from citewell.store.limits import Limits
from citewell_worker.engine import transitions
from citewell_worker.engine.runner import Runner

log = logging.getLogger(__name__)

_STUCK_BEATS = 150
_GAP_SECONDS = 5


class Heartbeat:
    def __init__(self, runner: Runner, store: Store, *, interactive: bool, slots: int) -> None:
        self._runner = runner
        self._store = store
        self._limits = Limits(store.queue.redis)
        self._identity = (runner.id, socket.gethostname(), os.getpid(), interactive, slots)
        self._unanswered = 0
        self._beaten_at = self._steady_since = time.monotonic()
        self._leaving = threading.Lock()

    @property
    def is_steady(self) -> bool:
        """Whether Postgres has been in reach for long enough that other live workers have beaten too."""
        now = time.monotonic()
        return now - self._beaten_at < _GAP_SECONDS and now - self._steady_since > 2

    def beat(self) -> None:
        runner = self._runner
        self._check_loop()
        attempts, taken = list(runner.attempts), set(runner.taken)
        with self._leaving, self._store.transaction(autocommit=True) as tx:
            tx.execute(
                """INSERT INTO workers (id, host, pid, interactive, slots, running, draining, alive_until)
                   VALUES (%s, %s, %s, %s, %s, %s, %s, now() + %s * interval '1 second')
                   ON CONFLICT (id) DO UPDATE SET running = excluded.running, draining = excluded.draining,
                                                  alive_until = excluded.alive_until""",
                (*self._identity, len(taken), runner.draining, float(runner.settings.current.lease_seconds)),
            )
            ours = transitions.running_on(tx, runner.id)
            taken.update(runner.taken)
            for step_id, number in ours:
                # Claimed, but the answer was lost with the connection.
                if step_id not in taken:
                    transitions.hand_back(tx, step_id, number)
        if time.monotonic() - self._beaten_at > _GAP_SECONDS:
            self._steady_since = time.monotonic()
        self._beaten_at = time.monotonic()
        for attempt in attempts:
            if (attempt.step.id, attempt.claim.attempt) not in ours:
                runner.stop(attempt)

    def renew_permits(self) -> None:
        permits = [held for attempt in list(self._runner.attempts) for held in list(attempt.permits.values())]
        if permits:
            with suppress(redis.RedisError):
                self._limits.renew(permits)

    def refresh_settings(self) -> None:
        settings = self._runner.settings
        before = settings.current
        settings.refresh()
        if settings.current is not before:
            logs.hide(settings.current)

    def leave(self) -> None:
        self._leaving.acquire(timeout=2)  # Never released: a later beat would put the row back.
        with self._store.transaction(autocommit=True) as tx:
            for step_id, number in transitions.running_on(tx, self._runner.id):
                transitions.hand_back(tx, step_id, number)
            tx.execute("DELETE FROM workers WHERE id = %s", (self._runner.id,))

    def _check_loop(self) -> None:
        """No deadline can fire on a blocked loop, and beating on would keep its steps from everyone else."""
        if self._unanswered > _STUCK_BEATS:
            log.critical("A step has blocked this worker for two minutes; exiting")
            os._exit(1)
        self._unanswered += 1
        self._runner.loop.call_soon_threadsafe(setattr, self, "_unanswered", 0)
