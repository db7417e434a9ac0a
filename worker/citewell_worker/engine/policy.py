"""What becomes of a step whose attempt raised."""

import asyncio
import logging
import random

import redis

from citewell import logs
from citewell.errors import CitewellError, KeyRejected, RateLimited, Unavailable
from citewell.store import steps
from citewell.store.db import is_passing
from citewell_worker.engine.attempt import Park, RunningAttempt, waiting_for
from citewell_worker.engine.contract import Again, Kind
from citewell_worker.engine.transitions import Ending

log = logging.getLogger(__name__)

# A request that always fails looks like an outage, and must not keep its batch from ending.
_MOST_HOLDS_FOR_OUTAGE = 3


def as_problem(error: BaseException, kind: str) -> CitewellError:
    """The error as users may see it."""
    if isinstance(error, CitewellError):
        error.message = logs.redact(error.message)
        return error
    log.error("Step %s raised", kind, exc_info=error)
    message = f"Step {kind} failed on an internal error ({type(error).__name__}). See the worker's log."
    return CitewellError(message, code="internal")


def ending_for(raised: BaseException, attempt: RunningAttempt, kind: Kind) -> Ending:
    while isinstance(raised, BaseExceptionGroup):
        raised = raised.exceptions[0]
    if isinstance(raised, Park):
        service = raised.service.name
        return Ending("waiting", waiting_for=raised.waiting_for, service=service, tokens=raised.tokens)
    if isinstance(raised, Again):
        if raised.delay_seconds <= 0:
            return Ending("ready", changes=raised.changes)
        delay = raised.delay_seconds
        return Ending("delayed", delay_seconds=delay, waiting_for=raised.waiting_for, changes=raised.changes)
    if isinstance(raised, asyncio.CancelledError) and attempt.stopped:
        return Ending("ready")
    if is_passing(raised):
        return Ending("delayed", delay_seconds=0.5, waiting_for="the database")
    if isinstance(raised, redis.ConnectionError | redis.TimeoutError):
        return Ending("delayed", delay_seconds=1, waiting_for="Redis")
    error = as_problem(raised, kind.name)
    return _retry(error, attempt, kind) or _hold(error, attempt) or Ending("failed", error, counts=True)


def _retry(error: CitewellError, attempt: RunningAttempt, kind: Kind) -> Ending | None:
    trouble, failures = attempt.trouble, attempt.step.failures
    if isinstance(error, RateLimited):
        # While other calls get through, the limit is only busy and the step's turn will come.
        refused_for = min(attempt.claim.limited_seconds, trouble.unserved_seconds if trouble else 1e9)
        patience = attempt.settings.rate_limit_wait_seconds
        if refused_for > patience or attempt.claim.limited_seconds > 4 * patience:
            return None
        if not trouble:
            delay = min(300, max(0.1, error.retry_after_seconds or 2))
            return Ending("delayed", error, limited=True, delay_seconds=delay, waiting_for="a rate limit")
        reason, service = waiting_for(trouble.service, paused=True), trouble.service.name
        return Ending(
            "waiting", error, limited=True, waiting_for=reason, service=service, tokens=trouble.tokens
        )
    if isinstance(error, Unavailable) and failures + 1 < kind.max_failures:
        delay = min(60, 2**failures) * random.uniform(0.75, 1.25)
        reason = f"another try at {trouble.service.label}" if trouble else "another try"
        return Ending("delayed", error, counts=True, delay_seconds=delay, waiting_for=reason)
    return None


def _hold(error: CitewellError, attempt: RunningAttempt) -> Ending | None:
    """What would fail every topic of a batch pauses the batch instead."""
    trouble, claim = attempt.trouble, attempt.claim
    needs_operator = isinstance(error, KeyRejected) or error.code == "bad_setting"
    if not claim.batch_id or (trouble and trouble.service.is_host):
        return None
    lasting = isinstance(error, RateLimited) or (isinstance(error, Unavailable) and trouble and trouble.down)
    if needs_operator or (lasting and claim.holds < _MOST_HOLDS_FOR_OUTAGE):
        return Ending("held", error, waiting_for=steps.PAUSED)
    return None
