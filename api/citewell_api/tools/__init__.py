"""Search and fetch for other agents, and checks of the set-up."""

from fastapi import APIRouter

from citewell.schemas.common import Listing
from citewell.schemas.tools import Check, CheckRequest, FetchInput, FetchOutput, SearchInput, SearchOutput
from citewell_api.context import Admin, Caller, Ctx
from citewell_api.tools import checks, service

router = APIRouter(prefix="/v1")


@router.post("/tools/search", tags=["tools"])
async def search_tool(ctx: Ctx, caller: Caller, request: SearchInput) -> SearchOutput:
    """Search the web. An empty query or a provider's failure is a 200 with `success: false`."""
    return await service.search(ctx, caller.owner, request)


@router.post("/tools/fetch", tags=["tools"])
async def fetch_tool(ctx: Ctx, caller: Caller, request: FetchInput) -> FetchOutput:
    """Read a page or a document as Markdown. One that cannot be read is a 200 with `success: false`."""
    return await service.fetch(ctx, caller.owner, request)


@router.get("/checks", tags=["checks"])
async def list_checks(ctx: Ctx, _: Admin) -> Listing[str]:
    """The parts of this set-up that can be checked."""
    return Listing(data=checks.targets(ctx.settings))


@router.post("/checks", tags=["checks"])
async def run_check(ctx: Ctx, _: Admin, request: CheckRequest) -> Check:
    """Make one real call to a part of the set-up. A part that fails is a 200 with `ok: false`."""
    return await checks.run(ctx, request.target)
