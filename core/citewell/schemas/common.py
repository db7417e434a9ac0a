from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict

T = TypeVar("T")


class Schema(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


class Input(Schema):
    """A misspelt option is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, allow_inf_nan=False)


class Problem(Schema):
    code: str
    message: str


class Listing(Schema, Generic[T]):
    data: list[T]
    next: str | None = None
    """Pass as `after` for the next part. Null at the end."""


class Event(Schema):
    seq: int
    type: str
    at: datetime
    data: dict[str, Any]
