"""Parameters that many routes share."""

from typing import Annotated

from fastapi import Header, Query

Limit = Annotated[int, Query(ge=1, le=1000, description="The most items to return.")]
After = Annotated[str | None, Query(max_length=200, description="The `next` of the part before.")]
AfterNumber = Annotated[int, Query(ge=0, le=2**53, description="The `next` of the part before.")]
IdempotencyKey = Annotated[
    str | None, Header(max_length=255, description="A repeat with the same value starts nothing new.")
]
