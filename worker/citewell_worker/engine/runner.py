"""Runs steps: a Celery thread claims and finishes each, and in between its handler runs on the one loop."""

import asyncio
import inspect
import logging
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from citewell import logs
from citewell.errors import CitewellError, TimedOut
from citewell.schemas.common import Problem
from citewell.schemas.jobs import Status
from citewell.store import lifecycle, steps
from citewell.store.db import Store, Tx, is_passing, new_id
from citewell.store.limits import AsyncLimits
from citewell.store.queue import CLIENT_OPTIONS
from citewell.store.stored_settings import LiveSettings
from citewell_worker.engine import policy, transitions
from citewell_worker.engine.attempt import RunningAttempt
from citewell_worker.engine.contract import Kind, Outcome
from citewell_worker.engine.pump import DELAYED, Pump
from citewell_worker.engine.transitions import Ending

log = logging.getLogger(__name__)
T = TypeVar("T")

SUSPECT_CRASHES = 2
"""Steps that were on this many dying workers run one at a time, so that the innocent are not blamed again."""
FATAL_CRASHES = 4
_OUTAGE_SECONDS = 600


def _new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="loop", daemon=True).start()
    return loop


class Runner:
    def __init__(self, kinds: Iterable[Kind], store: Store, settings: LiveSettings, pump: Pump) -> None:
        self.id = new_id("worker")
        self.store = store
        self.settings = settings
        self.pump = pump
        self.loop = _new_loop()
        client = redis.asyncio.Redis.from_url(store.queue.url, retry=Retry(NoBackoff(), 1), **CLIENT_OPTIONS)
        self.limits = AsyncLimits(client)
        self.taken: list[int] = []
        """The steps that threads are busy with, from before the claim until after the finish."""
        self.attempts: set[RunningAttempt] = set()
        self.draining = False
        self._kinds = {kind.name: kind for kind in kinds}
        self._shared: dict[Callable[[], Any], Any] = {}
        self._sharing = threading.RLock()
        self._suspect = threading.Lock()

    def shared(self, factory: Callable[[], T]) -> T:
        with self._sharing:
            if factory not in self._shared:
                self._shared[factory] = factory()
            made: T = self._shared[factory]
            return made

    def run_step(self, step_id: int, queue: str) -> None:
        self.taken.append(step_id)
        try:
            if self.draining:
                self.store.queue.send([(step_id, queue)], first=True)
            elif claim := self._persist(transitions.claim, step_id, self.id, autocommit=True):
                logs.context.set({"job": claim.step.job_id, "step": step_id, "kind": claim.step.kind})
                self._run(RunningAttempt(self, claim))
        except Exception:
            log.exception("Step %d could not be stored and will run again", step_id)
        finally:
            logs.context.set(None)
            self.taken.remove(step_id)

    def stop(self, attempt: RunningAttempt) -> None:
        """Aborts an attempt's handler. If the step is still its own, it is handed back."""

        def cancel() -> None:
            if attempt.task and not attempt.stopped:
                attempt.task.cancel()
            attempt.stopped = True

        self.loop.call_soon_threadsafe(cancel)

    def _persist(self, function: Callable[..., T], *args: Any, autocommit: bool = False) -> T:
        """Outlasts a Postgres restart, so that a result that was paid for is not lost."""
        deadline, pause = time.monotonic() + _OUTAGE_SECONDS, 0.02
        while True:
            try:
                with self.store.transaction(autocommit=autocommit) as tx:
                    return function(tx, *args)
            except Exception as error:
                if not is_passing(error) or time.monotonic() > deadline:
                    raise
            time.sleep(pause := min(0.5, pause * 2))

    def _run(self, attempt: RunningAttempt) -> None:
        name, crashes = attempt.step.kind, attempt.claim.crashes
        kind = self._kinds.get(name)
        if not kind:
            error = CitewellError(f"This worker does not know the step {name}.", code="internal")
            self._end(attempt, Ending("failed", error))
        elif crashes >= FATAL_CRASHES:
            message = f"Step {name} was given up: {crashes} workers died while running it."
            self._end(attempt, Ending("failed", CitewellError(message, code="worker_lost")))
        elif crashes < SUSPECT_CRASHES:
            self._attempt(attempt, kind)
        elif self._suspect.acquire(blocking=False):
            try:
                self._attempt(attempt, kind)
            finally:
                self._suspect.release()
        else:
            self._end(attempt, Ending("delayed", delay_seconds=0.5))

    def _attempt(self, attempt: RunningAttempt, kind: Kind) -> None:
        self.attempts.add(attempt)
        try:
            handled = asyncio.run_coroutine_threadsafe(self._handle(attempt, kind), self.loop).result()
        finally:
            self.attempts.remove(attempt)
        if not isinstance(handled, BaseException):
            try:
                self._persist(self._complete, attempt, handled)
            except Exception as error:
                handled = error
            else:
                log.debug("Step done")
                return
        self._end(attempt, policy.ending_for(handled, attempt, kind))

    async def _handle(self, attempt: RunningAttempt, kind: Kind) -> Outcome | BaseException:
        attempt.task = asyncio.current_task()
        deadline = asyncio.timeout(kind.deadline_seconds)
        try:
            if attempt.stopped:
                return asyncio.CancelledError()
            async with deadline:
                return await kind.run(attempt)
        except BaseException as error:
            if deadline.expired():
                return TimedOut(f"Step {kind.name} took longer than {kind.deadline_seconds:g} s.")
            return error
        finally:
            attempt.task = None
            await attempt.close()

    @staticmethod
    def _complete(tx: Tx, attempt: RunningAttempt, outcome: Outcome) -> None:
        if transitions.end(tx, attempt.claim, Ending("done"), attempt.calls):
            result = outcome(tx)
            if result is not None:
                transitions.keep_result(tx, attempt.step.id, result)

    def _end(self, attempt: RunningAttempt, ending: Ending) -> None:
        kind = self._kinds.get(attempt.step.kind)
        if ending.error:
            level = logging.WARNING if ending.state in ("failed", "held") else logging.INFO
            fields = {"state": ending.state, "code": ending.error.code, "attempt": attempt.claim.attempt}
            log.log(level, "%s", ending.error.message, extra={"fields": fields})
        try:
            self._persist(self._leave, attempt, ending, kind)
        except Exception:
            log.exception("The step's end could not be stored, so it fails outright")
            attempt.calls = []
            error = ending.error or CitewellError(f"Step {attempt.step.kind} broke down.", code="internal")
            self._persist(self._leave, attempt, Ending("failed", error), None)
        if ending.service:
            self.pump.nudge(ending.service)
        elif 0 < ending.delay_seconds < 10:
            self.pump.nudge(DELAYED, ending.delay_seconds)

    @staticmethod
    def _leave(tx: Tx, attempt: RunningAttempt, ending: Ending, kind: Kind | None) -> None:
        step, batch_id, error = attempt.step, attempt.claim.batch_id, ending.error
        if not transitions.end(tx, attempt.claim, ending, attempt.calls) or not error:
            return
        if ending.state == "held" and batch_id and steps.hold(tx, batch_id):
            steps.add(tx, "batch.pause", {"batch_id": batch_id, "error": error.as_json()}, owner=step.owner)
        elif ending.state == "failed" and kind and kind.give_up:
            kind.give_up(tx, step, error)
        elif ending.state == "failed" and step.job_id:
            lifecycle.end(tx, step.job_id, Status.FAILED, Problem(**error.as_json()))

    async def close_shared(self) -> None:
        for made in reversed(list(self._shared.values())):
            try:
                close = getattr(made, "aclose", None) or getattr(made, "close", None)
                if close and inspect.isawaitable(closing := close()):
                    await closing
            except Exception:
                log.exception("Could not close %s", type(made).__name__)
