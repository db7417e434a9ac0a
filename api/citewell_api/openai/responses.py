"""`/v1/responses`, as code written for OpenAI's deep-research models uses it."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing, nullcontext
from typing import Annotated, Any, Literal

import psycopg
from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict, Field

from citewell.errors import CitewellError, Conflict, Invalid, NotFound, Unavailable
from citewell.schemas.common import Schema
from citewell.schemas.jobs import Status
from citewell.store import events, exchanges, jobs
from citewell.store.db import Tx
from citewell.store.exchanges import Exchange
from citewell_api import problems, streams
from citewell_api.context import Caller, Context, Ctx
from citewell_api.openai import answers, conversation
from citewell_api.openai.answers import Answer
from citewell_api.openai.conversation import Lenient, Message, Messages, Text
from citewell_api.openai.models import depth_of
from citewell_api.openai.opening import Asked, open_exchange
from citewell_api.openai.response_events import Json, Transcript, frame
from citewell_api.params import IdempotencyKey

router = APIRouter(prefix="/responses")

ECHOED = {
    "model",
    "instructions",
    "background",
    "metadata",
    "previous_response_id",
    "max_tool_calls",
    "tools",
}
MAX_PAGES = 2000


class Echoed(Lenient):
    """Comes back in the response with the fields that Citewell has no use for."""

    model_config = ConfigDict(extra="allow")


class Filters(Echoed):
    allowed_domains: list[str] | None = None


class Tool(Echoed):
    type: str
    filters: Filters | None = None
    vector_store_ids: list[str] | None = None
    """For `file_search`: names of collections."""


class TextFormat(Lenient):
    type: str = "text"
    shape: dict[str, Any] | None = Field(None, alias="schema")


class TextOptions(Lenient):
    format: TextFormat | None = None


class ResponseRequest(Lenient):
    model: str = Field(examples=["citewell-deep-research"])
    input: Text | Messages = Field(examples=["Why do batteries lose capacity?"])
    instructions: Text | None = None
    background: bool | None = None
    stream: bool | None = None
    previous_response_id: str | None = None
    tools: list[Tool] | None = None
    max_tool_calls: int | None = Field(None, ge=1)
    """The most pages to read."""
    text: TextOptions | None = None
    metadata: dict[str, str] | None = None
    citewell: dict[str, Any] = Field({})
    """Options as for `POST /v1/jobs`."""

    def options(self) -> dict[str, Any]:
        tools = self.tools or []
        web = [tool for tool in tools if tool.type.startswith("web_search")]
        implied = {
            "include_domains": [
                one for tool in web if tool.filters for one in tool.filters.allowed_domains or []
            ],
            "collections": [name for tool in tools for name in tool.vector_store_ids or []],
            "web": bool(web),
            "max_pages": min(self.max_tool_calls or 0, MAX_PAGES),
            "metadata": self.metadata,
        }
        return {name: value for name, value in implied.items() if value} | self.citewell


class ResponseObject(Schema):
    """As OpenAI's response, with the id of its job."""

    model_config = ConfigDict(extra="allow")

    id: str
    object: Literal["response"]
    status: Literal["queued", "in_progress", "completed", "failed", "cancelled"]
    output: list[dict[str, Any]]
    job_id: str | None


class DeletedResponse(Schema):
    id: str
    object: Literal["response"] = "response"
    deleted: bool = True


def _snapshot(tx: Tx, owner: str, response_id: str) -> Json:
    # The answer is read first, so that a finished response lacks none of its events.
    answer = answers.current(tx, owner, response_id)
    transcript = Transcript(exchanges.get(tx, owner, response_id))
    if job_id := transcript.exchange.job_id:
        for event in events.read(tx, job_id, limit=streams.MAX_SEQ):
            transcript.add(event)
    transcript.end(answer)
    return transcript.response(answer)


def _continue(tx: Tx, owner: str, previous_id: str, asked: Asked) -> None:
    try:
        previous, answer = _response(tx, owner, previous_id), answers.current(tx, owner, previous_id)
    except NotFound:
        raise Invalid("previous_response_id: there is no such response.") from None
    if not answer.status.ended:
        raise Conflict("previous_response_id: that response has not finished yet.")
    said = {"role": "assistant", "content": answer.text[: conversation.MAX_TURN_CHARS]}
    talk = asked.conversation
    talk.history = [*previous.request["turns"], said, *talk.history][-conversation.MAX_TURNS :]
    found = answer.status in (Status.COMPLETED, Status.PARTIAL)
    asked.parent = (previous.job_id if found else None) or previous.request["parent"]
    if asked.parent and not tx.value("SELECT true FROM jobs WHERE id = %s", (asked.parent,)):
        asked.parent = None


async def _events(ctx: Context, transcript: Transcript) -> AsyncGenerator[Json]:
    """Raises `Unavailable` if this server cannot go on."""
    exchange = transcript.exchange
    for event in transcript.start():
        yield event
    background = exchange.request["echo"].get("background")
    try:
        async with nullcontext() if background else answers.listening(ctx, exchange):
            async with aclosing(answers.progress(ctx, exchange, until_plan=False)) as progress:
                async for happened in progress:
                    for event in transcript.add(happened):
                        yield event
            answer = await ctx.store.run(answers.current, exchange.owner, exchange.id)
    except NotFound:
        answer = Answer(Status.CANCELLED)
    except psycopg.OperationalError as error:
        raise problems.explained(error) from None
    except CitewellError as error:
        if ctx.hub.closing:
            raise
        answer = answers.failure(error, exchange.request["language"])
    if not answer.status.ended:
        raise Unavailable("The job was started again. Resume the stream to follow it.")
    for event in transcript.end(answer):
        yield event


async def _streamed(ctx: Context, exchange: Exchange, after: int = -1) -> AsyncGenerator[str]:
    transcript = Transcript(exchange)
    try:
        async with aclosing(_events(ctx, transcript)) as stream:
            async for event in stream:
                if event["sequence_number"] > after:
                    yield frame(event)
    except Unavailable as error:
        # The last number is repeated, so that a client's cursor stays right for resuming.
        last = max(after, transcript.sequence_number)
        yield frame({"type": "error", "sequence_number": last, "param": None, **error.as_json()})


async def _whole(ctx: Context, exchange: Exchange) -> AsyncGenerator[str]:
    async with aclosing(_events(ctx, Transcript(exchange))) as stream:
        *_, last = [event async for event in stream]
    yield json.dumps(last["response"])


@router.post("", response_model=ResponseObject, responses=streams.ALSO_STREAMED)
async def create_response(
    ctx: Ctx, caller: Caller, request: Request, body: ResponseRequest, idempotency_key: IdempotencyKey = None
) -> Response | Json:
    """With `background` it returns at once. Otherwise it waits for the report."""
    messages = [Message(role="user", content=body.input)] if isinstance(body.input, str) else body.input
    talk = conversation.read([Message(role="system", content=body.instructions), *messages], "input")
    form = (body.text and body.text.format) or TextFormat()
    asked = Asked(talk, depth_of(body.model), False, form.shape, form.type != "text", body.options())
    if body.previous_response_id:
        await ctx.store.run(_continue, caller.owner, body.previous_response_id, asked)
    asked.stored = {
        "echo": {"tools": [], **body.model_dump(include=ECHOED, exclude_none=True)},
        "turns": [*talk.history, {"role": "user", "content": talk.message[: conversation.MAX_TURN_CHARS]}],
        "parent": asked.parent,
    }
    exchange = await open_exchange(ctx, caller.owner, request, asked, idempotency_key)
    if body.stream:
        return streams.event_stream(_streamed(ctx, exchange))
    if body.background:
        return await ctx.store.run(_snapshot, caller.owner, exchange.id)
    return streams.slow_json(_whole(ctx, exchange))


def _response(tx: Tx, owner: str, response_id: str) -> Exchange:
    exchange = exchanges.get(tx, owner, response_id)
    if "echo" not in exchange.request:
        raise NotFound("There is no such response.")
    return exchange


@router.get("/{response_id}", response_model=ResponseObject, responses=streams.ALSO_STREAMED)
async def get_response(
    ctx: Ctx,
    caller: Caller,
    response_id: str,
    stream: bool = False,
    starting_after: Annotated[int, Query(ge=-1, description="A `sequence_number`.")] = -1,
) -> Response | Json:
    """With `stream`, its events are replayed and then sent live."""
    exchange = await ctx.store.run(_response, caller.owner, response_id)
    if stream:
        return streams.event_stream(_streamed(ctx, exchange, starting_after))
    return await ctx.store.run(_snapshot, caller.owner, exchange.id)


@router.post("/{response_id}/cancel", response_model=ResponseObject)
async def cancel_response(ctx: Ctx, caller: Caller, response_id: str) -> Json:
    exchange = await ctx.store.run(_response, caller.owner, response_id)
    if exchange.job_id:
        await ctx.store.run(jobs.cancel, caller.owner, exchange.job_id)
    return await ctx.store.run(_snapshot, caller.owner, exchange.id)


@router.delete("/{response_id}")
async def delete_response(ctx: Ctx, caller: Caller, response_id: str) -> DeletedResponse:
    """Deletes its job too."""
    await ctx.store.run(exchanges.delete, caller.owner, response_id)
    return DeletedResponse(id=response_id)
