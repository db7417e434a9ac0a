"""Checks of the set-up. Postgres and Redis are called from here, and all else from a worker."""

import asyncio
import time

import psycopg
import redis

from citewell.errors import CitewellError, Invalid, Unavailable
from citewell.schemas.tools import Check
from citewell.settings import Settings
from citewell.settings.models import ROLES
from citewell.store import fleet, keys
from citewell_api.context import Context
from citewell_api.tools import steps

_WORKER_SECONDS = 15
_CALL_SECONDS = 100
_NO_WORKER = "Start one with `citewell worker`, on the same CITEWELL_DATABASE_URL and CITEWELL_REDIS_URL."


def targets(settings: Settings) -> list[str]:
    return [
        *("postgres", "redis", "worker"),
        *(f"model:{role}" for role in ROLES if settings.role(role)),
        *(f"search:{name}" for name in settings.web_providers()),
        *(f"search:dify:{dataset}" for dataset in settings.dify_datasets if settings.dify_api_key),
        *(f"reader:{name}" for name in settings.page_readers()),
        *(["browser"] if settings.browser_pages else []),
    ]


async def _has_worker(ctx: Context) -> bool:
    """A stack that has just been started for this check may still be starting its worker."""
    for _ in range(20):
        if await ctx.store.run(fleet.workers):
            return True
        await asyncio.sleep(0.4)
    return False


async def run(ctx: Context, target: str) -> Check:
    """Raises `Invalid` for a target that does not exist. Any other failure is the check's result."""
    kind, _, name = target.partition(":")
    if kind not in ("postgres", "redis", "worker", "model", "search", "reader", "browser") or (
        kind == "model" and name not in ("", *ROLES)
    ):
        raise Invalid(f"target: choose from {', '.join(targets(ctx.settings))}.")
    started, hint = time.monotonic(), None
    try:
        if kind == "postgres":
            detail = f"Postgres {await ctx.store.run(lambda tx: tx.value('SHOW server_version'))} answered."
        elif kind == "redis":
            await asyncio.to_thread(ctx.store.queue.redis.ping)
            detail = "Redis answered."
        elif await _has_worker(ctx):
            seconds = _WORKER_SECONDS if kind == "worker" else _CALL_SECONDS
            return Check.model_validate(
                await steps.run(ctx, "check.run", {"target": target}, keys.ADMIN, seconds)
            )
        else:
            raise Unavailable("No worker is running.", code="no_worker")
        return Check(target=target, ok=True, detail=detail, seconds=round(time.monotonic() - started, 2))
    except psycopg.OperationalError:
        detail, hint = "Postgres cannot be reached.", "Start it, or check CITEWELL_DATABASE_URL."
    except redis.RedisError:
        detail, hint = "Redis cannot be reached.", "Start it, or check CITEWELL_REDIS_URL."
    except CitewellError as error:
        detail = error.message
        hint = _NO_WORKER if error.code == "no_worker" else "Check that it is up, and see the worker's log."
    return Check(
        target=target, ok=False, detail=detail, hint=hint, seconds=round(time.monotonic() - started, 2)
    )
