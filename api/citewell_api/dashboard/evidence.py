"""A claim's passages, highlighted in the stored page."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import Query, Request, Response

from citewell.errors import NotFound
from citewell.schemas.report import Citation, Report
from citewell.store import jobs, overview, results
from citewell.store.db import Tx
from citewell_api.context import Caller, Ctx
from citewell_api.dashboard.frame import page_router, show, templates
from citewell_api.dashboard.stored_text import Excerpt

router = page_router()

BESIDE_CHARS = 220
PAGE_CHARS = 60_000

Offset = Annotated[int, Query(ge=0, lt=2**31)]


def _excerpts(tx: Tx | None, citations: list[Citation]) -> Iterator[tuple[Citation, Excerpt]]:
    """Passages near each other share an excerpt, which comes with the first of them."""
    groups: list[list[Citation]] = []
    for cited in sorted(citations, key=lambda cited: (cited.page_id, cited.start)):
        before = groups[-1][-1] if groups else None
        if before and before.page_id == cited.page_id and cited.start - before.end < 2 * BESIDE_CHARS:
            groups[-1].append(cited)
        else:
            groups.append([cited])
    for group in groups:
        first = max(0, group[0].start - BESIDE_CHARS)
        last = max(cited.end for cited in group) + BESIDE_CHARS
        if part := tx and overview.page_part(tx, group[0].page_id, first, last):
            marks = [(cited.start - first, cited.end - first) for cited in group]
            later = len(part["text"]) == last - first
            yield group[0], Excerpt(part["text"], marks, first > 0, later, part["fetched_at"]).tidied()
        else:
            yield from ((cited, Excerpt(cited.quote, [(0, len(cited.quote))])) for cited in group)


def claim_values(report: Report, position: int, tx: Tx | None = None) -> dict[str, Any]:
    """What claim.html shows. Without `tx` that is the quotations alone, and nothing else of their pages."""
    order = [one for section in report.sections for block in section.blocks for one in block.claims]
    if position not in order:
        raise NotFound("There is no such claim.")
    claim = report.claims[position]
    evidence = [
        (source, list(_excerpts(tx, citations)))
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
    excerpt = Excerpt(page.text[first:last], [(start - first, end - first)], first > 0, last < len(page.text))
    steps = {"earlier": first - PAGE_CHARS, "later": first + PAGE_CHARS}
    return show(request, "stored_page.html", url=f"/jobs/{job_id}", page=page, excerpt=excerpt, **steps)
