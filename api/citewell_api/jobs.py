import asyncio
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Body, Query, Request, Response, WebSocket
from fastapi.openapi.models import Example

from citewell.schemas.common import Event, Listing
from citewell.schemas.jobs import Approval, Finding, Job, Page, Source, Status
from citewell.schemas.options import JobRequest
from citewell.schemas.report import Report, Research
from citewell.schemas.steps import StepView
from citewell.store import jobs, results, steps
from citewell.store.paging import part
from citewell_api import streams
from citewell_api.context import Caller, Ctx
from citewell_api.params import After, AfterNumber, IdempotencyKey, Limit
from citewell_api.streams import AfterSeq, LastEventId

router = APIRouter(prefix="/v1", tags=["jobs"])

EXAMPLES = {
    "question": Example(value={"topic": "How do Postgres job queues recover from a killed worker?"}),
    "steered": Example(
        value={
            "topic": "Compare the prices of home batteries",
            "depth": "deep",
            "instructions": "Official sources only",
            "after": "2025-01-01",
            "confirm": True,
        }
    ),
}
EXPORTS = (
    "text/markdown",
    "text/html",
    "application/pdf",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
)


@router.post("/jobs", status_code=202)
async def submit_job(
    ctx: Ctx,
    caller: Caller,
    request: Annotated[JobRequest, Body(openapi_examples=EXAMPLES)],
    idempotency_key: IdempotencyKey = None,
) -> Job:
    """Starts a job. Once accepted it finishes, whatever happens to the connection."""
    if request.providers:
        ctx.settings.web_providers(request.providers)
    return await ctx.store.run(jobs.submit, caller.owner, request, idempotency_key or None)


@router.get("/jobs")
async def list_jobs(
    ctx: Ctx,
    caller: Caller,
    status: Status | None = None,
    search: Annotated[str | None, Query(max_length=500, description="A part of the topic.")] = None,
    batched: Annotated[bool | None, Query(description="Only, or none of, the jobs of batches.")] = None,
    after: After = None,
    limit: Limit = 50,
) -> Listing[Job]:
    """Newest first."""
    return await ctx.store.run(
        jobs.listing, caller.owner, status=status, search=search, batched=batched, after=after, limit=limit
    )


@router.get("/jobs/{job_id}")
async def get_job(
    ctx: Ctx,
    caller: Caller,
    job_id: str,
    wait: Annotated[
        float, Query(ge=0, le=600, description="Seconds to wait for the job to end or need approval.")
    ] = 0,
) -> Job:
    job = await ctx.store.run(jobs.get, caller.owner, job_id)
    if not wait or job.status not in (Status.QUEUED, Status.RUNNING):
        return job
    await ctx.wait(job.id, wait)
    return await ctx.store.run(jobs.get, caller.owner, job_id)


@router.delete("/jobs/{job_id}", status_code=204)
async def delete_job(ctx: Ctx, caller: Caller, job_id: str) -> None:
    """Stops the job and removes all that is stored of it."""
    await ctx.store.run(jobs.delete, caller.owner, job_id)


@router.post("/jobs/{job_id}/cancel")
async def cancel_job(ctx: Ctx, caller: Caller, job_id: str) -> Job:
    """A job that has already ended stays as it is."""
    return await ctx.store.run(jobs.cancel, caller.owner, job_id)


@router.post("/jobs/{job_id}/approve")
async def approve_job(ctx: Ctx, caller: Caller, job_id: str, approval: Approval | None = None) -> Job:
    """Lets a job that is `awaiting_approval` go on, with its plan or your edit of it."""
    return await ctx.store.run(jobs.approve, caller.owner, job_id, approval.plan if approval else None)


@router.post("/jobs/{job_id}/finish")
async def finish_job(ctx: Ctx, caller: Caller, job_id: str) -> Job:
    """Has a running job write now, from what it has found."""
    return await ctx.store.run(jobs.finish, caller.owner, job_id)


@router.post("/jobs/{job_id}/retry")
async def retry_job(ctx: Ctx, caller: Caller, job_id: str) -> Job:
    """Runs a failed or partial job again from its last good steps."""
    return await ctx.store.run(jobs.retry, caller.owner, job_id)


@router.get("/jobs/{job_id}/steps")
async def list_steps(
    ctx: Ctx, caller: Caller, job_id: str, after: AfterNumber = 0, limit: Limit = 100
) -> Listing[StepView]:
    await ctx.store.run(jobs.owned, caller.owner, job_id)
    return part(await ctx.store.run(steps.of_job, job_id, after, limit + 1), limit)


@router.get("/jobs/{job_id}/sources")
async def list_sources(
    ctx: Ctx, caller: Caller, job_id: str, after: AfterNumber = 0, limit: Limit = 100
) -> Listing[Source]:
    """Every address and document that the job read, skipped or failed to read."""
    return await ctx.store.run(results.sources, caller.owner, job_id, after, limit)


@router.get("/jobs/{job_id}/findings")
async def list_findings(
    ctx: Ctx, caller: Caller, job_id: str, after: AfterNumber = 0, limit: Limit = 100
) -> Listing[Finding]:
    """The passages kept as evidence."""
    return await ctx.store.run(results.findings, caller.owner, job_id, after, limit)


@router.get("/jobs/{job_id}/events", response_model=Listing[Event], responses=streams.ALSO_STREAMED)
async def list_job_events(
    ctx: Ctx,
    caller: Caller,
    request: Request,
    job_id: str,
    after: AfterSeq = 0,
    limit: Limit = 1000,
    last_event_id: LastEventId = None,
) -> Listing[Event] | Response:
    """With `Accept: text/event-stream`, events are replayed and then sent live until the job ends."""
    job = await ctx.store.run(jobs.owned, caller.owner, job_id, "id")
    return await streams.listed_or_streamed(ctx, request, job["id"], last_event_id or after, limit)


@router.websocket("/jobs/{job_id}/ws")
async def watch_job(ctx: Ctx, caller: Caller, socket: WebSocket, job_id: str, after: AfterSeq = 0) -> None:
    job = await ctx.store.run(jobs.owned, caller.owner, job_id, "id")
    await streams.websocket(ctx, socket, job["id"], after)


@router.get(
    "/jobs/{job_id}/report",
    response_model=Report | Research,
    responses={200: {"content": {media_type: {} for media_type in EXPORTS}}},
)
async def get_report(
    ctx: Ctx,
    caller: Caller,
    job_id: str,
    format: Literal["json", "md", "html", "pdf", "docx", "sections"] | None = None,
    raw_content: Annotated[bool, Query(description="With `sections`, add each page's text.")] = False,
) -> Report | Research | Response:
    """By default the report object, or `sections` for a job that stopped there. 409 when there is none."""
    job = await ctx.store.run(jobs.owned, caller.owner, job_id, "topic, options->>'format' AS format")
    if (format or job["format"]) == "sections":
        return await ctx.store.run(results.research, caller.owner, job_id, raw_content=raw_content)
    report = await ctx.store.run(results.report, caller.owner, job_id)
    if format is None or format == "json" or format == "sections":
        return report
    from citewell_api import exports

    body, media_type = await asyncio.to_thread(exports.export, report, format)
    name = quote(f"{exports.file_name(job['topic'], job_id)}.{format}", safe="")
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{name}",
        "X-Content-Type-Options": "nosniff",
    }
    return Response(body, media_type=media_type, headers=headers)


@router.get("/pages/{page_id}")
async def get_page(ctx: Ctx, caller: Caller, page_id: str) -> Page:
    """The stored text that citations point into."""
    return await ctx.store.run(results.page, caller.owner, page_id)
