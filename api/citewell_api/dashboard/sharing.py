"""Read-only links to a report."""

from fastapi import APIRouter, Request, Response

from citewell.schemas.common import Schema
from citewell.store import shares
from citewell_api.context import Caller, Ctx
from citewell_api.dashboard.evidence import claim_values
from citewell_api.dashboard.frame import page_router, show
from citewell_api.dashboard.sessions import own_url

api = APIRouter(prefix="/v1", tags=["jobs"])
router = page_router()


class Share(Schema):
    url: str


@api.post("/jobs/{job_id}/share")
async def share_report(ctx: Ctx, caller: Caller, request: Request, job_id: str) -> Share:
    """A link that shows anyone the report and its quoted passages. Asking again gives the same link."""
    return Share(url=f"{own_url(request)}share/{await ctx.store.run(shares.create, caller.owner, job_id)}")


@api.delete("/jobs/{job_id}/share", status_code=204)
async def revoke_share(ctx: Ctx, caller: Caller, job_id: str) -> None:
    await ctx.store.run(shares.revoke, caller.owner, job_id)


@router.get("/share/{token}")
async def shared_report(ctx: Ctx, request: Request, token: str) -> Response:
    return show(
        request, "shared.html", url=f"/share/{token}", report=await ctx.store.run(shares.report, token)
    )


@router.get("/share/{token}/claims/{position}")
async def shared_claim(ctx: Ctx, request: Request, token: str, position: int) -> Response:
    report = await ctx.store.run(shares.report, token)
    return show(request, "claim.html", url=f"/share/{token}", **claim_values(report, position))
