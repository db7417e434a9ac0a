from fastapi import APIRouter

from citewell.schemas.common import Listing
from citewell.schemas.keys import Key, KeyRequest, NewKey, Quota
from citewell.store import keys
from citewell_api.context import Admin, Ctx
from citewell_api.params import After, Limit

router = APIRouter(prefix="/v1/keys", tags=["keys"])


@router.post("", status_code=201)
async def create_key(ctx: Ctx, _: Admin, request: KeyRequest) -> NewKey:
    """Only this reply holds the key itself."""
    return await ctx.store.run(keys.create, request)


@router.get("")
async def list_keys(ctx: Ctx, _: Admin, after: After = None, limit: Limit = 100) -> Listing[Key]:
    return await ctx.store.run(keys.listing, after, limit)


@router.patch("/{key_id}")
async def set_quota(ctx: Ctx, _: Admin, key_id: str, quota: Quota) -> Key:
    return await ctx.store.run(keys.set_quota, key_id, quota)


@router.delete("/{key_id}", status_code=204)
async def revoke_key(ctx: Ctx, _: Admin, key_id: str) -> None:
    await ctx.store.run(keys.revoke, key_id)
