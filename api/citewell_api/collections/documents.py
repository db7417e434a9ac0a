from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Form, Query, UploadFile

from citewell.errors import CitewellError, TooLarge
from citewell.schemas.common import Listing
from citewell.schemas.documents import MAX_UPLOAD_BYTES, MAX_UPLOAD_FILES, Document, DocumentStatus
from citewell.store import documents
from citewell.store.db import Tx
from citewell_api.context import Caller, Context, Ctx
from citewell_api.params import After, Limit

router = APIRouter(prefix="/v1/documents", tags=["documents"])

Wait = Annotated[float, Query(ge=0, le=600, description="Seconds to hold the reply while it is being read.")]
InCollection = Annotated[
    str | None, Form(description="A collection to put it in, where it replaces a document of the same name.")
]
Temporary = Annotated[
    bool, Form(description="Delete it with the last job that names it, or after a day if none does.")
]


@router.post("", status_code=202)
async def upload_document(
    ctx: Ctx,
    caller: Caller,
    file: UploadFile,
    name: Annotated[str | None, Form(description="By default, the file's name.")] = None,
    collection: InCollection = None,
    temporary: Temporary = False,
    wait: Wait = 0,
) -> Document:
    """Stores a file and reads it in the background. A job may name it at once."""
    file.filename = name or file.filename
    [document] = await ctx.store.run(_add, caller.owner, [file], collection, temporary)
    return await _once_read(ctx, caller.owner, document, wait)


@router.post("/bulk", status_code=202)
async def upload_documents(
    ctx: Ctx,
    caller: Caller,
    file: list[UploadFile],
    collection: InCollection = None,
    temporary: Temporary = False,
) -> Listing[Document]:
    """Stores several files, all or none. The documents come back in the same order."""
    return Listing(data=await ctx.store.run(_add, caller.owner, file, collection, temporary))


@router.get("")
async def list_documents(
    ctx: Ctx,
    caller: Caller,
    collection: str | None = None,
    status: DocumentStatus | None = None,
    after: After = None,
    limit: Limit = 50,
) -> Listing[Document]:
    """Newest first."""
    return await ctx.store.run(
        documents.listing, caller.owner, collection=collection, status=status, after=after, limit=limit
    )


@router.get("/{document_id}")
async def get_document(ctx: Ctx, caller: Caller, document_id: str, wait: Wait = 0) -> Document:
    return await _once_read(
        ctx, caller.owner, await ctx.store.run(documents.get, caller.owner, document_id), wait
    )


@router.delete("/{document_id}", status_code=204)
async def delete_document(ctx: Ctx, caller: Caller, document_id: str) -> None:
    """Its text goes too, unless a job has read it: then the text goes with the last such job."""
    await ctx.store.run(documents.delete, caller.owner, document_id)


def _add(
    tx: Tx, owner: str, files: list[UploadFile], collection: str | None, temporary: bool
) -> list[Document]:
    """Runs in one of the store's threads, which bounds how many uploads are in memory at once."""
    if len(files) > MAX_UPLOAD_FILES:
        raise TooLarge(f"file: send at most {MAX_UPLOAD_FILES} files in one request.")
    if sum(file.size or 0 for file in files) > MAX_UPLOAD_BYTES:
        raise TooLarge(f"file: one request may hold at most {MAX_UPLOAD_BYTES // 10**6} MB. Split it up.")
    uploads = [
        documents.Upload(file.filename or "", file.file.read(), file.content_type or "") for file in files
    ]
    return documents.add(tx, owner, uploads, collection, temporary=temporary)


async def _once_read(ctx: Context, owner: str, document: Document, seconds: float) -> Document:
    if document.status != "pending" or not seconds:
        return document
    if step_id := await ctx.store.run(documents.reading_step, document.id):
        # However the wait ends, the document says how things stand.
        with suppress(CitewellError):
            await ctx.result(step_id, seconds)
    return await ctx.store.run(documents.get, owner, document.id)
