from typing import Annotated

from pydantic import Field

from citewell.settings.base import CommaSeparated, Group

Delays = Annotated[tuple[Annotated[float, Field(gt=0, le=7 * 86_400)], ...], CommaSeparated]


class BatchSettings(Group):
    batch_window: int | None = Field(None, ge=1, le=2000)
    """How many jobs of one batch run at once. Unset, as many as keep the fleet busy. Too few, and limits
    go unused; too many, and reports come late and all together."""
    webhook_retry_seconds: Delays = (5, 300, 1800, 7200, 18_000, 36_000, 50_400, 72_000, 86_400)
    """The waits between tries of a webhook, separated by commas."""
