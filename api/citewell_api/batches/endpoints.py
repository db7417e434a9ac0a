import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Annotated
from urllib.parse import quote

from fastapi import APIRouter, Query, Request, Response, WebSocket
from fastapi.responses import StreamingResponse

from citewell.errors import Unavailable
from citewell.schemas.batches import Batch, BatchJob, BatchStatus, ExportFormat, Resumption, Retry
from citewell.schemas.common import Event, Listing
from citewell.schemas.jobs import Status
from citewell.store import batch_control, batches
from citewell_api import streams
from citewell_api.batches import exports
from citewell_api.context import Caller, Ctx
from citewell_api.exports import file_name
from citewell_api.params import After, AfterNumber, Limit
from citewell_api.streams import AfterSeq, LastEventId

router = APIRouter(prefix="/v1/batches", tags=["batches"])


@router.get("")
async def list_batches(ctx: Ctx, caller: Caller, after: After = None, limit: Limit = 50) -> Listing[Batch]:
    """Newest first."""
    return await ctx.store.run(batches.listing, caller.owner, after=after, limit=limit)


@router.get("/{batch_id}")
async def get_batch(
    ctx: Ctx,
    caller: Caller,
    batch_id: str,
    wait: Annotated[float, Query(ge=0, le=600, description="Seconds to wait for it to end or pause.")] = 0,
) -> Batch:
    batch = await ctx.store.run(batches.get, caller.owner, batch_id)
    if not wait or batch.status != BatchStatus.RUNNING:
        return batch
    with ctx.hub.watch(batch.id) as watch, suppress(TimeoutError, Unavailable):
        async with asyncio.timeout(wait):
            while True:
                changed = watch.changed
                now = await ctx.store.run(batches.owned, caller.owner, batch_id, "status")
                if now["status"] != BatchStatus.RUNNING:
                    break
                await ctx.hub.sleep(changed)
    return await ctx.store.run(batches.get, caller.owner, batch_id)


@router.delete("/{batch_id}", status_code=204)
async def delete_batch(ctx: Ctx, caller: Caller, batch_id: str) -> None:
    """Stops the batch and removes it with all its jobs."""
    await ctx.store.run(batch_control.delete, caller.owner, batch_id)


@router.post("/{batch_id}/pause")
async def pause_batch(ctx: Ctx, caller: Caller, batch_id: str) -> Batch:
    """Calls that are under way finish, and no other starts."""
    return await ctx.store.run(batch_control.pause, caller.owner, batch_id)


@router.post("/{batch_id}/resume")
async def resume_batch(ctx: Ctx, caller: Caller, batch_id: str, change: Resumption | None = None) -> Batch:
    return await ctx.store.run(
        batch_control.resume, caller.owner, batch_id, change.budget if change else None
    )


@router.post("/{batch_id}/cancel")
async def cancel_batch(ctx: Ctx, caller: Caller, batch_id: str) -> Batch:
    """Finished reports are kept."""
    return await ctx.store.run(batch_control.cancel, caller.owner, batch_id)


@router.post("/{batch_id}/retry")
async def retry_batch(ctx: Ctx, caller: Caller, batch_id: str, which: Retry | None = None) -> Batch:
    """Runs the failed and partial jobs again, from their last good steps."""
    which = which or Retry()
    return await ctx.store.run(batch_control.retry, caller.owner, batch_id, which.statuses, which.budget)


@router.get("/{batch_id}/jobs")
async def list_batch_jobs(
    ctx: Ctx,
    caller: Caller,
    batch_id: str,
    status: Status | None = None,
    after: AfterNumber = 0,
    limit: Limit = 100,
) -> Listing[BatchJob]:
    """In input order."""
    return await ctx.store.run(
        batches.jobs_of, caller.owner, batch_id, status=status, after=after, limit=limit
    )


@router.get("/{batch_id}/events", response_model=Listing[Event], responses=streams.ALSO_STREAMED)
async def list_batch_events(
    ctx: Ctx,
    caller: Caller,
    request: Request,
    batch_id: str,
    after: AfterSeq = 0,
    limit: Limit = 1000,
    last_event_id: LastEventId = None,
) -> Listing[Event] | Response:
    """With `Accept: text/event-stream`, events are replayed and then sent live until the batch ends."""
    batch = await ctx.store.run(batches.owned, caller.owner, batch_id)
    return await streams.listed_or_streamed(ctx, request, batch["id"], last_event_id or after, limit)


@router.websocket("/{batch_id}/ws")
async def watch_batch(
    ctx: Ctx, caller: Caller, socket: WebSocket, batch_id: str, after: AfterSeq = 0
) -> None:
    batch = await ctx.store.run(batches.owned, caller.owner, batch_id)
    await streams.websocket(ctx, socket, batch["id"], after)


@router.get(
    "/{batch_id}/export",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in exports.MEDIA_TYPES.values()}}},
)
async def export_batch(ctx: Ctx, caller: Caller, batch_id: str, format: ExportFormat = "xlsx") -> Response:
    """Every row in input order, with the input's columns. Jobs that have not ended have no result yet."""
    batch = await ctx.store.run(batches.get, caller.owner, batch_id)
    file = await exports.write(ctx.store, caller.owner, batch, format)
    name = quote(f"{file_name(batch.name or 'batch', batch.id)}.{format}", safe="")
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
        "Content-Length": str(file.seek(0, 2)),
        "X-Content-Type-Options": "nosniff",
    }
    return StreamingResponse(_chunks(file), media_type=exports.MEDIA_TYPES[format], headers=headers)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(1 << 20):
            yield chunk
