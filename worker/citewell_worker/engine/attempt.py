"""One attempt at a step: what its handler is given, and above all its permits."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import redis

from citewell import logs
from citewell.errors import KeyRejected, RateLimited, Refused, TimedOut, Unavailable
from citewell.store.limits import Reply
from citewell.store.usage import Call
from citewell_worker.engine.contract import Again, Service
from citewell_worker.engine.transitions import Claim

if TYPE_CHECKING:
    from citewell_worker.engine.runner import Runner

log = logging.getLogger(__name__)
T = TypeVar("T")

HOST_PATIENCE_SECONDS = 5
WAIT_IN_PLACE_SECONDS = 5


class Park(Again):
    """The step waits in Postgres until the pump hands it a permit."""

    def __init__(self, service: Service, tokens: int, *, paused: bool) -> None:
        super().__init__(waiting_for=waiting_for(service, paused=paused))
        self.service = service
        self.tokens = tokens


def waiting_for(service: Service, *, paused: bool) -> str:
    return f"{service.label}, which asked us to slow down" if paused else service.label


@dataclass
class Permit:
    key: str | None
    tokens: int


@dataclass(frozen=True)
class Trouble:
    """The latest call that went wrong, and how its service stood then."""

    service: Service
    tokens: int
    down: bool
    unserved_seconds: float


@lru_cache(maxsize=1024)
def _describe(service: Service) -> tuple[dict[str, Any], dict[str, str | None]]:
    """The service as Redis holds it, where a key is only a fingerprint, and each fingerprint's key."""
    keys: dict[str, str | None] = {hashlib.sha256(key.encode()).hexdigest()[:12]: key for key in service.keys}
    keys = keys or {"-": None}
    described = vars(service) | {"keys": list(keys), "host": service.is_host}
    return {field: value for field, value in described.items() if value}, keys


def _result_of(error: BaseException | None) -> str:
    match error:
        case None | Refused():
            return "answered"
        case RateLimited():
            return "rate_limited"
        case TimedOut():
            return "timed_out"
        case Unavailable():
            return "failed"
        case KeyRejected():
            return "key_rejected"
    return "unknown"


def _too_busy(service: Service) -> Refused:
    return Refused(f"{service.label} is limiting requests (HTTP 429).", code="rate_limited")


class RunningAttempt:
    def __init__(self, runner: "Runner", claim: Claim) -> None:
        self.claim = claim
        self.step = claim.step
        self.store = runner.store
        self.settings = runner.settings.current
        self.calls: list[Call] = []
        self.trouble: Trouble | None = None
        self.permits: dict[str, tuple[str, Reply]] = {}
        """Those to renew, by id, each after its service's name."""
        self.task: asyncio.Task[Any] | None = None
        self.stopped = False
        self._runner = runner
        self._taken = 0
        self._granted = claim.granted
        if claim.granted:
            self.permits[claim.granted["id"]] = (claim.granted["service"], claim.granted)

    def shared(self, factory: Callable[[], T]) -> T:
        return self._runner.shared(factory)

    async def is_down(self, service: Service) -> bool:
        view = await self._runner.limits.call("view", service.name, service=_describe(service)[0])
        return bool(view["down"])

    @asynccontextmanager
    async def permit(self, service: Service, *, tokens: int = 0) -> AsyncIterator[Permit]:
        taken = await self._take(service, tokens)
        held = taken["permit"]
        self.permits[held["id"]] = (service.name, held)
        permit = Permit(_describe(service)[1][held["key"]], tokens)
        try:
            if taken["wait"] > 0:
                await asyncio.sleep(taken["wait"])
            yield permit
        except BaseException as error:
            standing = await self._finish(service, held, permit.tokens, error)
            if isinstance(error, Unavailable | KeyRejected):
                down, unserved = standing.get("down", False), standing.get("unserved", 0)
                self.trouble = Trouble(service, tokens, down, unserved)
            if isinstance(error, KeyRejected):
                number = list(_describe(service)[1]).index(held["key"]) + 1
                log.warning("Key %d of %s is set aside: %s", number, service.label, error.message)
                if standing.get("working_keys"):
                    raise Again from error
            if isinstance(error, RateLimited) and service.is_host:
                waited = self.claim.limited_seconds + standing.get("paused", 0)
                if waited > HOST_PATIENCE_SECONDS:
                    raise _too_busy(service) from error
            raise
        await self._finish(service, held, permit.tokens, None)

    async def _take(self, service: Service, tokens: int) -> Reply:
        granted = None
        if self._granted and self._granted["service"] == service.name:
            granted, self._granted = self._granted, None
            del self.permits[granted["id"]]
        # Parking now would repeat a call, or waste a permit granted for a later one, perhaps without end.
        in_place = bool(self._taken or self._granted)
        patient_until = time.monotonic() + WAIT_IN_PLACE_SECONDS
        self._taken += 1
        while True:
            urgent = in_place and time.monotonic() < patient_until
            reply = await self._runner.limits.call(
                "take",
                service.name,
                service=_describe(service)[0],
                id=f"{self.step.id}.{self.claim.attempt}.{self._taken}",
                tokens=tokens,
                priority=self.step.priority,
                granted=granted,
                urgent=urgent,
            )
            if "permit" in reply:
                return reply
            if reply.get("refused"):
                raise _too_busy(service)
            if not urgent:
                raise Park(service, tokens, paused=reply["paused"])
            granted = None
            await asyncio.sleep(0.05)

    async def _finish(self, service: Service, held: Reply, tokens: int, error: BaseException | None) -> Reply:
        details: dict[str, Any] = {}
        if isinstance(error, RateLimited):
            tokens, details = 0, {"retry_after": error.retry_after_seconds}
        elif isinstance(error, KeyRejected):
            message = logs.redact(error.message).encode(errors="replace").decode()
            details = {"code": error.code, "message": message}
        result = _result_of(error)
        described = _describe(service)[0]
        return await self._return(
            "finish", service.name, held, service=described, result=result, tokens=tokens, **details
        )

    async def _return(self, operation: str, name: str, permit: Reply, /, **request: Any) -> Reply:
        del self.permits[permit["id"]]
        try:
            reply = await self._runner.limits.call(operation, name, permit=permit, **request)
        except redis.RedisError:
            return {}  # The permit expires by itself, and a reply that was paid for must not be lost.
        if reply.get("waiters"):
            self._runner.pump.nudge(name)
        return reply

    async def close(self) -> None:
        """Passes on a granted permit that the handler turned out not to need."""
        if self._granted:
            await self._return("give_back", self._granted["service"], self._granted)
