from pydantic import Field

from citewell.settings.base import Group


class FleetSettings(Group):
    worker_concurrency: int = Field(100, ge=1, le=1000)
    """Steps that one worker process runs at once. To use more cores, add workers."""
    lease_seconds: float = Field(12, ge=2, le=3600)
    """How long a worker may be silent before others take over its steps. Too short, and a stalled worker's
    calls are paid for twice; too long, and jobs stand still after a crash."""
    drain_seconds: float = Field(25, ge=0, le=3600)
    """How long a worker lets its steps finish after SIGTERM before it hands them back."""
    rate_limit_wait_seconds: float = Field(900, gt=0, le=7 * 86400)
    """How long a step keeps trying a provider that answers 429 and nothing else."""
    retention_days: float | None = Field(None, gt=0, le=36500)
    """Delete jobs and batches this long after they end. Unset, they are kept."""
    log_level: str = Field("info", pattern="(?i)^(debug|info|warning|error)$")
    """`debug`, `info`, `warning` or `error`."""
    log_format: str | None = Field(None, pattern="(?i)^(json|text)$")
    """`json` or `text`. Unset, a terminal gets text and anything else JSON."""
