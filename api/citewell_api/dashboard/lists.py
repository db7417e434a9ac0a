"""The start page, and the lists of jobs and collections."""

from typing import Annotated

from fastapi import Query, Request, Response

from citewell.schemas.common import Listing
from citewell.schemas.jobs import Job, Status
from citewell.store import collections, documents, jobs, overview
from citewell_api.context import Caller, Ctx
from citewell_api.dashboard.frame import page_router, show
from citewell_api.params import After

router = page_router()

ROWS = 50


def _poll_seconds(found: Listing[Job]) -> int | None:
    return None if all(job.status.ended for job in found.data) else 3


@router.get("/")
async def start_page(ctx: Ctx, caller: Caller, request: Request) -> Response:
    recent = await ctx.store.run(jobs.listing, caller.owner, batched=False, limit=5)
    return show(
        request,
        "ask.html",
        recent=recent.data,
        collections=(await ctx.store.run(collections.listing, caller.owner, limit=200)).data,
        has_model=ctx.settings.role("write") is not None,
        has_search=bool(ctx.settings.search_providers) or "ddgs" not in ctx.settings.web_providers(),
        poll_seconds=_poll_seconds(recent),
    )


@router.get("/jobs")
async def jobs_page(
    ctx: Ctx,
    caller: Caller,
    request: Request,
    status: Status | None = None,
    search: Annotated[str, Query(max_length=500)] = "",
    batches: bool = False,
    after: After = None,
) -> Response:
    search, batched = search.strip(), None if batches else False
    found = await ctx.store.run(
        jobs.listing, caller.owner, status=status, search=search, batched=batched, after=after, limit=ROWS
    )
    counts = await ctx.store.run(overview.job_counts, caller.owner, search, with_batches=batches)
    filters = {"status": status, "statuses": list(Status), "search": search, "batches": batches}
    return show(request, "jobs.html", jobs=found, counts=counts, poll_seconds=_poll_seconds(found), **filters)


@router.get("/collections")
async def collections_page(ctx: Ctx, caller: Caller, request: Request, after: After = None) -> Response:
    found = await ctx.store.run(collections.listing, caller.owner, limit=ROWS, after=after)
    reading = any(collection.counts.pending for collection in found.data)
    return show(request, "collections.html", collections=found, poll_seconds=2 if reading else None)


@router.get("/collections/{name}")
async def collection_page(
    ctx: Ctx, caller: Caller, request: Request, name: str, after: After = None
) -> Response:
    collection = await ctx.store.run(collections.get, caller.owner, name)
    found = await ctx.store.run(documents.listing, caller.owner, collection=name, limit=ROWS, after=after)
    poll_seconds = 1 if collection.counts.pending else None
    return show(request, "collection.html", collection=collection, documents=found, poll_seconds=poll_seconds)
