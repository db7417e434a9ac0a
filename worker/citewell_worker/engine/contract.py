"""What a step's handler sees of the engine."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from citewell.errors import CitewellError
from citewell.settings import Settings
from citewell.store.db import Store, Tx
from citewell.store.usage import Call

T = TypeVar("T")

Outcome = Callable[[Tx], dict[str, Any] | None]
"""Stores a step's work and returns its result. It runs in the transaction that marks the step done,
with the job locked, and only if the lease is still the attempt's own. It may be run again if that
transaction is rolled back."""


@dataclass(frozen=True)
class Step:
    id: int
    kind: str
    job_id: str | None
    owner: str
    priority: int
    input: dict[str, Any]
    failures: int
    """Attempts that failed so far. Waiting and `Again` do not count."""


@dataclass(frozen=True)
class Service:
    """Something outside whose limits the whole fleet keeps to, for each of its keys."""

    name: str
    """Such as `search:tavily`, `model:api.example.com/small` or `host:example.com`."""
    label: str
    """For people: "waiting for {label}"."""
    keys: tuple[str, ...] = ()
    concurrency: int | None = None
    requests_per_minute: float | None = None
    tokens_per_minute: int | None = None

    @property
    def is_host(self) -> bool:
        """A site that is crawled. One page is not worth a long wait, so a lasting 429 becomes `Refused`."""
        return self.name.startswith("host:")


class Permit(Protocol):
    key: str | None
    """The key whose turn it is."""
    tokens: int
    """Set this to what the call really used."""


class Again(Exception):
    """Ends the attempt without a failure and runs the step again, with `changes` merged into its input."""

    def __init__(self, *, delay_seconds: float = 0, waiting_for: str | None = None, **changes: Any) -> None:
        self.delay_seconds = delay_seconds
        self.waiting_for = waiting_for
        self.changes = changes


class Attempt(Protocol):
    step: Step
    store: Store
    settings: Settings
    calls: list[Call]
    """Model calls made. The engine records them however the attempt ends."""

    def permit(self, service: Service, *, tokens: int = 0) -> AbstractAsyncContextManager[Permit]:
        """Wraps one outside call.

        Without a free permit the step parks, and its handler later starts again from the top (an attempt
        that has already made a call first waits in place for a while). The fleet learns from a
        `RateLimited`, `TimedOut`, `KeyRejected` or `Unavailable` that the block raises.
        While other keys are left, `KeyRejected` reruns the step; with none left it reaches the handler.
        """

    async def is_down(self, service: Service) -> bool:
        """Whether the service has just been failing, or has no working key, so that a fallback is better."""

    def shared(self, factory: Callable[[], T]) -> T:
        """This process's one `factory()`. Its `aclose` or `close` is called when the worker stops."""


@dataclass(frozen=True)
class Kind:
    """A kind of step.

    `Unavailable` is tried again with back-off, `max_failures` times in all, and `RateLimited` waits without
    counting. Any other error, or a step that keeps killing its worker, is given up, and `give_up` then runs
    as an outcome would.
    """

    name: str
    run: Callable[[Attempt], Awaitable[Outcome]]
    give_up: Callable[[Tx, Step, CitewellError], None] | None = None
    max_failures: int = 4
    deadline_seconds: float = 120
