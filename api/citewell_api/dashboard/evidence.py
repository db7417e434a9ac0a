"""A claim's passages, highlighted in the stored page. Offsets count code points, as Python does."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from fastapi import Query, Request, Response

from citewell.errors import NotFound
from citewell.schemas.report import Citation, Report
from citewell.store import jobs, overview, results
from citewell.store.db import Tx
from citewell_api.context import Caller, Ctx
from citewell_api.dashboard.frame import page_router, show, templates

router = page_router()

BESIDE_CHARS = 220
PAGE_CHARS = 60_000

Offset = Annotated[int, Query(ge=0, lt=2**31)]


@dataclass(frozen=True)
class Excerpt:
    passage: str
    before: str = ""
    after: str = ""
    earlier: bool = False
    """Whether the page has more before `before`."""
    later: bool = False
    fetched_at: datetime | None = None


def _in_page(tx: Tx, cited: Citation) -> Excerpt:
    first = max(0, cited.start - BESIDE_CHARS)
    part = overview.page_part(tx, cited.page_id, first, cited.end + BESIDE_CHARS)
    if not part:
        return Excerpt(cited.quote)
    text, start, end = part["text"], cited.start - first, cited.end - first
    before, after = text[:start], text[end:]
    earlier, later = first > 0, len(after) == BESIDE_CHARS
    # No half words at the cuts.
    before = re.sub(r"\A\S{0,30}\s+", "", before) if earlier else before
    after = re.sub(r"\s+\S{0,30}\Z", "", after) if later else after.rstrip()
    return Excerpt(text[start:end], before, after, earlier, later, part["fetched_at"])


def claim_values(report: Report, position: int, tx: Tx | None = None) -> dict[str, Any]:
    """What claim.html shows. Without `tx` that is the quotations alone, and nothing else of their pages."""
    order = [one for section in report.sections for block in section.blocks for one in block.claims]
    if position not in order:
        raise NotFound("There is no such claim.")
    claim = report.claims[position]
    evidence = [
        (source, [(cited, _in_page(tx, cited) if tx else Excerpt(cited.quote)) for cited in citations])
        for source in report.sources
        if (citations := [cited for cited in claim.citations if cited.source == source.n])
    ]
    return {"report": report, "claim": claim, "position": position, "order": order, "evidence": evidence}


def passage_url(job_url: str, cited: Citation) -> str:
    return f"{job_url}/pages/{cited.page_id}?start={cited.start}&end={cited.end}#passage"


templates.globals["passage_url"] = passage_url


@router.get("/jobs/{job_id}/claims/{position}")
async def claim_page(ctx: Ctx, caller: Caller, request: Request, job_id: str, position: int) -> Response:
    values = await ctx.store.run(
        lambda tx: claim_values(results.report(tx, caller.owner, job_id), position, tx)
    )
    return show(request, "claim.html", url=f"/jobs/{job_id}", **values)


@router.get("/jobs/{job_id}/pages/{page_id}")
async def stored_page(
    ctx: Ctx, caller: Caller, request: Request, job_id: str, page_id: str, start: Offset = 0, end: Offset = 0
) -> Response:
    await ctx.store.run(jobs.owned, caller.owner, job_id)
    page = await ctx.store.run(results.page, caller.owner, page_id)
    end = min(max(start, end), start + PAGE_CHARS)
    first = start - start % PAGE_CHARS
    last = max(end, first + PAGE_CHARS)
    text = page.text
    excerpt = Excerpt(text[start:end], text[first:start], text[end:last], first > 0, last < len(text))
    steps = {"earlier": first - PAGE_CHARS, "later": first + PAGE_CHARS}
    return show(request, "stored_page.html", url=f"/jobs/{job_id}", page=page, excerpt=excerpt, **steps)
