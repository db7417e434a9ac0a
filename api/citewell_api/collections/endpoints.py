from fastapi import APIRouter

from citewell.schemas.common import Listing
from citewell.schemas.documents import (
    Collection,
    CollectionQuery,
    Document,
    DocumentStatus,
    Match,
    NewCollection,
)
from citewell.store import collections, documents
from citewell_api.context import Caller, Ctx
from citewell_api.params import After, Limit

router = APIRouter(prefix="/v1/collections", tags=["documents"])


@router.post("", status_code=201)
async def create_collection(ctx: Ctx, caller: Caller, request: NewCollection) -> Collection:
    """Safe to repeat. Fill it through `/v1/documents`, with the field `collection`."""
    return await ctx.store.run(collections.create, caller.owner, request.name)


@router.get("")
async def list_collections(
    ctx: Ctx, caller: Caller, after: After = None, limit: Limit = 50
) -> Listing[Collection]:
    """By name."""
    return await ctx.store.run(collections.listing, caller.owner, after=after, limit=limit)


@router.get("/{name}")
async def get_collection(ctx: Ctx, caller: Caller, name: str) -> Collection:
    return await ctx.store.run(collections.get, caller.owner, name)


@router.delete("/{name}", status_code=204)
async def delete_collection(ctx: Ctx, caller: Caller, name: str) -> None:
    """Deletes its documents too. The citations of finished reports still open."""
    await ctx.store.run(collections.delete, caller.owner, name)


@router.get("/{name}/documents")
async def list_collection_documents(
    ctx: Ctx,
    caller: Caller,
    name: str,
    status: DocumentStatus | None = None,
    after: After = None,
    limit: Limit = 50,
) -> Listing[Document]:
    """Newest first."""
    return await ctx.store.run(
        documents.listing, caller.owner, collection=name, status=status, after=after, limit=limit
    )


@router.post("/{name}/search")
async def search_collection(ctx: Ctx, caller: Caller, name: str, request: CollectionQuery) -> Listing[Match]:
    """The documents that a job would find for this query, best first, each with its best passage."""
    await ctx.store.run(collections.id_of, caller.owner, name)
    found = await ctx.call(
        collections.SEARCH, {"collection": name, **request.model_dump()}, owner=caller.owner
    )
    return Listing[Match].model_validate(found)
