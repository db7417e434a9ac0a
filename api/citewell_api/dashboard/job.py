"""One job: its report, its research as it happens, its sources, its steps and its log."""

from datetime import UTC, datetime
from typing import Any

from fastapi import Request, Response

from citewell.phrases import describe
from citewell.schemas.jobs import Status
from citewell.store import events, fleet, jobs, overview, results, shares, steps
from citewell.store.db import Tx
from citewell.store.paging import part
from citewell_api import exports
from citewell_api.context import Caller, Ctx
from citewell_api.dashboard import activity
from citewell_api.dashboard.frame import page_router, show, templates
from citewell_api.dashboard.words import language_of
from citewell_api.params import AfterNumber
from citewell_api.streams import AfterSeq

router = page_router()
templates.globals["describe"] = describe

ROWS = 200
# A rewrite inherits its files, which may have been deleted since. The rest belong to the first run alone.
NOT_REPEATED = ("documents", "collections", "confirm", "webhook_url", "fresh")


def _frame(tx: Tx, owner: str, job_id: str) -> dict[str, Any]:
    """What job.html shows. The last event's number is read first, so that no later change goes unseen."""
    row = jobs.owned(tx, owner, job_id, "last_seq, options")
    job = jobs.get(tx, owner, job_id)
    has_result = job.status in (Status.COMPLETED, Status.PARTIAL)
    values = {
        "job": job,
        "options": row["options"],
        "has_result": has_result,
        "has_report": has_result and row["options"].get("format") != "sections",
        "file_name": exports.file_name(job.topic, job.id),
        "share": shares.token_of(tx, job.id),
        "now": job.finished_at or datetime.now(UTC),
    }
    if not job.status.ended:
        # Tokens, and what the job is waiting for, change without an event.
        values |= {"stream": f"/v1/jobs/{job.id}/ws?after={row['last_seq']}", "poll_seconds": 2}
    return values


def _report(tx: Tx, owner: str, frame: dict[str, Any]) -> dict[str, Any]:
    job = frame["job"]
    options = {name: value for name, value in frame["options"].items() if name not in NOT_REPEATED}
    return {
        "view": "report",
        "report": results.report(tx, owner, job.id),
        "unread": overview.failed_sources(tx, job.id, 20),
        "again": options | {"topic": job.topic, "parent": job.id},
    }


def _research(tx: Tx, frame: dict[str, Any], language: str) -> dict[str, Any]:
    latest = overview.latest_events(tx, frame["job"].id, activity.SHOWN_OF_EACH)
    lines = (describe(event, language) for event, _ in reversed(latest))
    return {
        "view": "research",
        "sections": activity.by_section(frame["job"], latest),
        "no_worker": not fleet.workers(tx),
        "latest": next(filter(None, lines), None),
    }


@router.get("/jobs/{job_id}")
async def job_page(ctx: Ctx, caller: Caller, request: Request, job_id: str) -> Response:
    def load(tx: Tx) -> dict[str, Any]:
        frame = _frame(tx, caller.owner, job_id)
        if frame["has_report"]:
            return frame | _report(tx, caller.owner, frame)
        return frame | _research(tx, frame, language_of(request))

    values = await ctx.store.run(load)
    return show(request, f"{values['view']}.html", **values)


@router.get("/jobs/{job_id}/research")
async def research_page(ctx: Ctx, caller: Caller, request: Request, job_id: str) -> Response:
    frame = await ctx.store.run(_frame, caller.owner, job_id)
    return show(
        request, "research.html", **frame, **await ctx.store.run(_research, frame, language_of(request))
    )


@router.get("/jobs/{job_id}/sources")
async def sources_page(
    ctx: Ctx, caller: Caller, request: Request, job_id: str, after: AfterNumber = 0
) -> Response:
    frame = await ctx.store.run(_frame, caller.owner, job_id)
    sources = await ctx.store.run(results.sources, caller.owner, job_id, after, ROWS)
    return show(request, "sources.html", view="sources", sources=sources, **frame)


@router.get("/jobs/{job_id}/timeline")
async def timeline_page(
    ctx: Ctx, caller: Caller, request: Request, job_id: str, after: AfterNumber = 0
) -> Response:
    frame = await ctx.store.run(_frame, caller.owner, job_id)
    found = part(await ctx.store.run(steps.of_job, job_id, after, ROWS + 1), ROWS)
    return show(request, "timeline.html", view="timeline", steps=found, **frame)


@router.get("/jobs/{job_id}/log")
async def log_page(ctx: Ctx, caller: Caller, request: Request, job_id: str, after: AfterSeq = 0) -> Response:
    frame = await ctx.store.run(_frame, caller.owner, job_id)
    found = part(await ctx.store.run(events.read, job_id, after, ROWS + 1), ROWS, lambda event: event.seq)
    return show(request, "log.html", view="log", events=found, **frame)
