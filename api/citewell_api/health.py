import asyncio
from typing import Literal

from fastapi import APIRouter

from citewell.errors import Unavailable
from citewell.schemas.common import Schema
from citewell_api.context import Ctx

router = APIRouter(tags=["health"])


class Health(Schema):
    status: Literal["ok"] = "ok"


@router.get("/healthz")
async def alive() -> Health:
    """The process is running."""
    return Health()


@router.get("/readyz")
async def ready(ctx: Ctx) -> Health:
    """The process can accept jobs. That takes Postgres but not Redis, whose messages are sent again."""
    try:
        await asyncio.wait_for(ctx.store.run(lambda tx: tx.execute("SELECT FROM jobs LIMIT 0")), 2)
    except TimeoutError:
        raise Unavailable("The database is unreachable.") from None
    return Health()
