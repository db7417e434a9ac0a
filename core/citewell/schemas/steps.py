from datetime import datetime
from typing import Literal

from citewell.schemas.common import Problem, Schema

State = Literal["delayed", "ready", "waiting", "held", "running", "done", "failed", "cancelled"]


class AttemptError(Problem):
    attempt: int
    started_at: datetime
    at: datetime


class StepView(Schema):
    id: int
    kind: str
    label: str
    state: State
    attempts: int
    """Times that a worker took the step up, also if only to find that it had to wait."""
    failures: int
    waiting_for: str | None
    error: Problem | None
    """Why the step was given up."""
    errors: list[AttemptError]
    """What went wrong in the latest attempts."""
    working_seconds: float
    waiting_seconds: float
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


class WorkerView(Schema):
    id: str
    host: str
    pid: int
    interactive: bool
    """Serves single jobs only."""
    slots: int
    running: int
    draining: bool
    started_at: datetime


class QueueView(Schema):
    name: Literal["interactive", "batch"]
    ready: int = 0
    running: int = 0
    waiting: int = 0
    delayed: int = 0
    held: int = 0
    oldest_ready_seconds: float = 0


class SetAsideKey(Problem):
    number: int
    """The key's place in its list, from 1."""
    since: datetime


class ServiceView(Schema):
    """Limits are those in force, set or learned, summed over the keys in use. Null means no limit."""

    name: str
    label: str
    keys: int
    in_use: int
    concurrency: int | None
    requests_last_minute: int
    requests_per_minute: float | None
    tokens_last_minute: int
    tokens_per_minute: int | None
    learned: bool
    """Whether the provider's refusals have lowered a limit."""
    waiting: int
    paused_seconds: float
    down: bool
    calls: int
    rate_limited: int
    tokens: int
    """This and the two above count from when Redis was last empty."""
    set_aside: list[SetAsideKey]


class Fleet(Schema):
    workers: list[WorkerView]
    queues: list[QueueView]
    services: list[ServiceView]
    """Providers used lately, and the hosts that steps are waiting for."""
    redis: bool
    """Whether Redis answered. Without it `services` is empty."""
