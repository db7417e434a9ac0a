import asyncio

from fastapi import Request, Response

from citewell.store import fleet, overview
from citewell_api.context import Admin, Ctx
from citewell_api.dashboard.frame import page_router, show

router = page_router()


@router.get("/fleet")
async def fleet_page(ctx: Ctx, admin: Admin, request: Request) -> Response:
    now, hour, errors = await asyncio.gather(
        asyncio.to_thread(fleet.snapshot, ctx.store),
        ctx.store.run(overview.last_hour),
        ctx.store.run(overview.recent_errors, admin.owner),
    )
    return show(request, "fleet.html", fleet=now, hour=hour, errors=errors, poll_seconds=3)
