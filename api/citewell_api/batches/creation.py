"""Starting a batch, or seeing what it would be, from a list, pasted text or a file."""

import asyncio
from pathlib import PurePath
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Body, Form, Response, UploadFile
from fastapi.openapi.models import Example
from pydantic import ValidationError

from citewell import topics
from citewell.errors import Invalid
from citewell.schemas.batches import Batch, BatchOptions, BatchRequest, Columns, Estimate, Layout, Preview
from citewell.schemas.options import Depth
from citewell.store import batches, jobs
from citewell.topics import files
from citewell.topics.table import MAX_FILE_BYTES
from citewell_api import gate, problems
from citewell_api.context import Caller, Context, Ctx
from citewell_api.params import IdempotencyKey

router = APIRouter(prefix="/v1/batches", tags=["batches"])

EXAMPLES = {
    "list": Example(value={"topics": ["Home battery prices", "Heat pump subsidies"], "depth": "quick"}),
    "template": Example(
        value={
            "topics": [{"company": "Acme", "country": "Chile"}, {"company": "Acme", "country": "Peru"}],
            "template": "Pricing of {company} in {country}",
            "budget": {"tokens": 200_000},
            "dry_run": True,
        }
    ),
}
ALSO_DRY: dict[int | str, dict[str, Any]] = {200: {"model": Preview, "description": "With `dry_run`."}}
_SAMPLE_ROWS = 5

Text = Annotated[str | None, Form()]
Header = Annotated[bool | None, Form(description="Whether a row names the columns.")]


@router.post("", status_code=202, responses=ALSO_DRY)
async def create_batch(
    ctx: Ctx,
    caller: Caller,
    response: Response,
    request: Annotated[BatchRequest, Body(openapi_examples=EXAMPLES)],
    idempotency_key: IdempotencyKey = None,
) -> Batch | Preview:
    """Researches up to 10,000 topics with the same options."""
    if request.topics is None:
        found = await asyncio.to_thread(topics.from_text, request.text or "", request)
    else:
        found = await asyncio.to_thread(topics.from_items, request.topics, request)
    return await _create(ctx, caller.owner, response, request, found, idempotency_key)


@router.post("/upload", status_code=202, responses=ALSO_DRY)
async def upload_batch(
    ctx: Ctx,
    caller: Caller,
    response: Response,
    file: UploadFile,
    column: Text = None,
    template: Text = None,
    sheet: Text = None,
    header: Header = None,
    name: Text = None,
    depth: Annotated[Depth | None, Form()] = None,
    dry_run: Annotated[bool | None, Form()] = None,
    options: Annotated[str | None, Form(description="A JSON object with any field of a batch.")] = None,
    idempotency_key: IdempotencyKey = None,
) -> Batch | Preview:
    """The same from a TXT, CSV, TSV, XLSX, JSON or JSONL file."""
    fields = {"column": column, "template": template, "sheet": sheet, "header": header}
    fields |= {"name": name, "depth": depth, "dry_run": dry_run}
    file_name = PurePath(file.filename or "").name
    given = {"name": file_name[:500]} | _object(options)
    given |= {field: value for field, value in fields.items() if value is not None}
    try:
        request = BatchOptions.model_validate(given)
    except ValidationError as error:
        raise problems.invalid(error.errors()) from None
    found = await asyncio.to_thread(topics.from_file, await file.read(MAX_FILE_BYTES + 1), file_name, request)
    return await _create(ctx, caller.owner, response, request, found, idempotency_key)


@router.post("/columns")
async def read_columns(
    file: UploadFile | None = None,
    text: Text = None,
    sheet: Annotated[str | None, Form(max_length=500)] = None,
    header: Header = None,
) -> Columns:
    """A table's columns and first rows, from which to choose a `column` or write a `template`."""
    layout = Layout(sheet=sheet, header=header)
    if file:
        data = await file.read(MAX_FILE_BYTES + 1)
        table = await asyncio.to_thread(files.read, data, file.filename or "", layout, any_sheet=True)
    else:
        table = await asyncio.to_thread(files.read_text, text or "", "", layout)
    rows = [cells for _, cells in table.rows[:_SAMPLE_ROWS]]
    return Columns(columns=table.columns, rows=rows, sheets=table.sheets)


def _object(text: str | None) -> dict[str, Any]:
    data = (text or "{}").encode(errors="replace")
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        value = None
    if not isinstance(value, dict):
        raise Invalid("options: must be a JSON object.")
    gate.check_json(data)
    return value


async def _create(
    ctx: Context,
    owner: str,
    response: Response,
    request: BatchOptions,
    found: topics.TopicList,
    idempotency_key: str | None,
) -> Batch | Preview:
    if request.providers:
        ctx.settings.web_providers(request.providers)
    if not request.dry_run:
        return await ctx.store.run(batches.create, owner, request, found, idempotency_key or None)
    await ctx.store.run(jobs.check, owner, request, count=0)
    response.status_code = 200
    total = len(found.topics)
    return Preview(
        total=total,
        topics=found.topics,
        columns=found.columns,
        column=found.column,
        duplicates=found.duplicates,
        skipped=found.skipped,
        notes=found.notes,
        estimate=await _estimate(ctx, owner, request, total),
    )


async def _estimate(ctx: Context, owner: str, request: BatchOptions, total: int) -> Estimate:
    if not ctx.settings.role("write"):
        return Estimate(tokens=0, cost=0, basis="no_model")
    # Workers have the price list.
    asked = request.model_dump(include={"depth", "format", "max_tokens", "max_cost"})
    one = Estimate(**await ctx.call("batch.estimate", asked, owner=owner, seconds=30))
    cost = None if one.cost is None else round(one.cost * total, 6)
    return Estimate(tokens=one.tokens * total, cost=cost, basis=one.basis)
