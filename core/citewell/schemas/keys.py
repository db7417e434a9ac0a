from datetime import datetime

from pydantic import Field

from citewell.schemas.common import Input, Schema
from citewell.schemas.options import Line


class Quota(Input):
    jobs_per_day: int | None = Field(None, ge=0, le=1_000_000_000)
    """Jobs that the key may start in a UTC day, each topic of a batch included. Null is no limit.

    For each of them the key may also make 25 calls outside jobs: searches, fetches, direct replies, retries.
    """


class KeyRequest(Quota):
    name: Line = Field(examples=["analysts"])


class Key(Schema):
    id: str
    name: str
    hint: str
    """The key's last characters."""
    jobs_per_day: int | None
    jobs_today: int
    created_at: datetime


class NewKey(Key):
    key: str
    """Shown only this once."""
