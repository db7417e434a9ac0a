from fastapi import APIRouter

from citewell.schemas.common import Listing
from citewell.schemas.keys import Key, KeyRequest, NewKey, Quota
from citewell.store import batch_control, jobs, keys
from citewell.store.db import Tx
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
    """Also ends the key's open streams and cancels its jobs and batches, which nobody else could stop."""
    await ctx.store.run(_revoke, key_id)


def _revoke(tx: Tx, key_id: str) -> None:
    # Jobs are locked before the key, as in a retry. An id that is no key's rolls this back.
    _cancel_work(tx, key_id)
    keys.revoke(tx, key_id)
    # Revoking waited for submissions that had already been counted.
    _cancel_work(tx, key_id)


def _cancel_work(tx: Tx, owner: str) -> None:
    unfinished = "WHERE owner = %s AND finished_at IS NULL"
    for batch in tx.all(f"SELECT id FROM batches {unfinished} ORDER BY id", (owner,)):
        batch_control.cancel(tx, owner, batch["id"])
    for job in tx.all(f"SELECT id FROM jobs {unfinished} AND batch_id IS NULL ORDER BY id", (owner,)):
        jobs.cancel(tx, owner, job["id"])
