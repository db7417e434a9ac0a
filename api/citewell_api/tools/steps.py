"""Runs a step for a caller who is waiting, and drops it when the caller stops waiting."""

import asyncio
from typing import Any

from citewell.errors import TimedOut
from citewell.store import keys, steps
from citewell.store.db import Row, Tx
from citewell_api.context import Context


def _add(tx: Tx, kind: str, input: dict[str, Any], owner: str) -> int:
    keys.charge_call(tx, owner)
    return steps.add(tx, kind, input, owner=owner)


def _drop(tx: Tx, step_id: int) -> Row | None:
    return tx.first(
        """UPDATE steps SET state = 'cancelled', finished_at = now() WHERE id = %s AND finished_at IS NULL
           RETURNING attempt, waiting_for""",
        (step_id,),
    )


async def run(ctx: Context, kind: str, input: dict[str, Any], owner: str, seconds: float) -> dict[str, Any]:
    step_id = await ctx.store.run(_add, kind, input, owner)
    try:
        return await ctx.result(step_id, seconds)
    except asyncio.CancelledError:
        await ctx.store.run(_drop, step_id)
        raise
    except TimedOut as error:
        if not (step := await ctx.store.run(_drop, step_id)):
            raise
        if not step["attempt"]:
            raise TimedOut(f"No worker took this within {seconds:g} seconds.", code="no_worker") from error
        waiting = f", waiting for {step['waiting_for']}" if step["waiting_for"] else ""
        raise TimedOut(f"Gave up after {seconds:g} seconds{waiting}.") from error
