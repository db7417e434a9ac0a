from fastapi import Request, Response

from citewell.schemas.jobs import Status
from citewell.store import batches, collections, overview
from citewell_api.context import Caller, Ctx
from citewell_api.dashboard.frame import page_router, show
from citewell_api.params import After, AfterNumber

router = page_router()

ROWS = 50


@router.get("/batches")
async def batches_page(ctx: Ctx, caller: Caller, request: Request, after: After = None) -> Response:
    found = await ctx.store.run(batches.listing, caller.owner, after=after, limit=20)
    running = any(batch.status == "running" for batch in found.data)
    return show(request, "batches.html", batches=found, poll_seconds=3 if running else None)


@router.get("/batches/new")
async def new_batch_page(ctx: Ctx, caller: Caller, request: Request) -> Response:
    found = await ctx.store.run(collections.listing, caller.owner, limit=200)
    return show(request, "new_batch.html", collections=found.data)


@router.get("/batches/{batch_id}")
async def batch_page(
    ctx: Ctx,
    caller: Caller,
    request: Request,
    batch_id: str,
    status: Status | None = None,
    after: AfterNumber = 0,
) -> Response:
    last_seq = await ctx.store.run(overview.batch_last_seq, batch_id)
    batch = await ctx.store.run(batches.get, caller.owner, batch_id)
    rows = await ctx.store.run(
        batches.jobs_of, caller.owner, batch_id, status=status, after=after, limit=ROWS
    )
    live = (
        {}
        if batch.finished_at
        else {"stream": f"/v1/batches/{batch.id}/ws?after={last_seq}", "poll_seconds": 2}
    )
    return show(request, "batch.html", batch=batch, rows=rows, status=status, **live)
