from typing import Annotated

from fastapi import APIRouter, Body, Request, Response
from fastapi.concurrency import run_in_threadpool

from citewell.store import keys, stored_settings
from citewell_api.context import Admin, Ctx
from citewell_api.dashboard.cards import Tab, cards_of
from citewell_api.dashboard.frame import page_router, show
from citewell_api.params import After

api = APIRouter(prefix="/v1", tags=["settings"])
router = page_router()

EXAMPLE = {"CITEWELL_MODEL": "qwen3:8b", "OPENAI_BASE_URL": "http://localhost:11434/v1"}


@api.patch("/settings", status_code=204)
async def change_settings(
    ctx: Ctx, _: Admin, changes: Annotated[dict[str, str], Body(examples=[EXAMPLE])]
) -> None:
    """Stores settings by their variables' names, for every worker. A blank value removes one."""
    await ctx.store.run(stored_settings.save, ctx.live.env, changes)
    await run_in_threadpool(ctx.live.refresh)


@router.get("/settings/keys")
async def keys_page(ctx: Ctx, _: Admin, request: Request, after: After = None) -> Response:
    return show(request, "keys.html", tab="keys", keys=await ctx.store.run(keys.listing, after))


@router.get("/settings")
@router.get("/settings/{tab}")
async def settings_page(ctx: Ctx, _: Admin, request: Request, tab: Tab = "models") -> Response:
    stored = await ctx.store.run(stored_settings.read)
    return show(request, "settings.html", tab=tab, cards=cards_of(tab, ctx.settings, ctx.live.env, stored))
