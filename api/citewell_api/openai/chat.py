"""`/v1/chat/completions`: progress as reasoning, then the report as content."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Literal

import psycopg
from fastapi import APIRouter, Request, Response
from pydantic import Field

from citewell import phrases, render
from citewell.errors import CitewellError
from citewell.schemas.common import Schema
from citewell.schemas.jobs import Status
from citewell.store import exchanges
from citewell.store.db import Tx
from citewell.store.exchanges import Exchange
from citewell_api import problems, streams
from citewell_api.context import Caller, Context, Ctx
from citewell_api.openai import answers, conversation, words
from citewell_api.openai.answers import Answer
from citewell_api.openai.conversation import Lenient, Messages
from citewell_api.openai.models import depth_of
from citewell_api.openai.opening import Asked, open_exchange
from citewell_api.params import IdempotencyKey

router = APIRouter()

CHUNK_CHARS = 2000


class NamedSchema(Lenient):
    shape: dict[str, Any] | None = Field(None, alias="schema")


class ResponseFormat(Lenient):
    type: str = "text"
    json_schema: NamedSchema | None = None


class StreamOptions(Lenient):
    include_usage: bool | None = None


class ChatRequest(Lenient):
    model: str = Field(examples=["citewell-research"])
    messages: Messages = Field(examples=[[{"role": "user", "content": "Why do batteries lose capacity?"}]])
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    citewell: dict[str, Any] = Field({})
    """Options as for `POST /v1/jobs`."""


class Completion(Schema):
    """As OpenAI's chat completion, with `reasoning_content` in the message."""

    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[dict[str, Any]]
    usage: dict[str, int]


def _answer(tx: Tx, exchange: Exchange) -> Answer:
    answer = answers.current(tx, exchange.owner, exchange.id)
    if exchange.job_id and answer.text:
        exchanges.answered(tx, exchange.id, conversation.answer_hash(answer.text))
    return answer


async def _parts(ctx: Context, exchange: Exchange) -> AsyncGenerator[str | Answer]:
    """Lines of progress, and last the answer, whatever goes wrong."""
    language = exchange.request["language"]
    try:
        async with answers.listening(ctx, exchange):
            async with aclosing(answers.progress(ctx, exchange, until_plan=True)) as events:
                async for event in events:
                    if line := phrases.describe(event, language):
                        yield f"{render.inline(line)}\n\n"
            answer = await ctx.store.run(_answer, exchange)
    except (CitewellError, psycopg.OperationalError) as error:
        problem = problems.explained(error)
        if problem.status == 404:
            answer = Answer(Status.CANCELLED, words.say("cancelled", language))
        elif exchange.job_id:
            answer = Answer(Status.RUNNING, words.say("interrupted", language, problem.message))
        else:
            answer = answers.failure(problem, language)
    if not answer.text:
        answer = Answer(answer.status, words.say("interrupted", language).strip())
    yield answer


def _annotations(answer: Answer) -> list[dict[str, Any]]:
    return [{"type": "url_citation", "url_citation": citation} for citation in answer.citations]


def _usage(answer: Answer) -> dict[str, int]:
    spent = answer.usage
    return {
        "prompt_tokens": spent.input_tokens,
        "completion_tokens": spent.output_tokens,
        "total_tokens": spent.tokens,
    }


def _envelope(exchange: Exchange, model: str, kind: str, **fields: Any) -> str:
    head = {
        "id": exchange.id.replace("resp_", "chatcmpl-"),
        "object": kind,
        "created": int(exchange.created_at.timestamp()),
        "model": model,
    }
    # Escaped to ASCII, because some clients split lines at U+2028 and decode each network read alone.
    return json.dumps(head | fields)


async def _streamed(ctx: Context, exchange: Exchange, body: ChatRequest) -> AsyncGenerator[str]:
    def frame(**fields: Any) -> str:
        return f"data: {_envelope(exchange, body.model, 'chat.completion.chunk', **fields)}\n\n"

    def chunk(finish_reason: str | None = None, **delta: Any) -> str:
        return frame(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    yield chunk(role="assistant", content="")
    async with aclosing(_parts(ctx, exchange)) as parts:
        async for part in parts:
            if isinstance(part, str):
                yield chunk(reasoning_content=part)
                continue
            for start in range(0, len(part.text), CHUNK_CHARS):
                yield chunk(content=part.text[start : start + CHUNK_CHARS])
            # LobeChat reads annotations only from a finishing chunk with no content.
            yield chunk("stop", **({"annotations": _annotations(part)} if part.citations else {}))
            if body.stream_options and body.stream_options.include_usage:
                yield frame(choices=[], usage=_usage(part))
    yield "data: [DONE]\n\n"


async def _whole(ctx: Context, exchange: Exchange, body: ChatRequest) -> AsyncGenerator[str]:
    reasoning = []
    async with aclosing(_parts(ctx, exchange)) as parts:
        async for part in parts:
            if isinstance(part, str):
                reasoning.append(part)
                continue
            message = {"role": "assistant", "content": part.text, "annotations": _annotations(part)}
            if reasoning:
                message["reasoning_content"] = "".join(reasoning)
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            yield _envelope(exchange, body.model, "chat.completion", choices=choices, usage=_usage(part))


@router.post("/chat/completions", response_model=Completion, responses=streams.ALSO_STREAMED)
async def create_chat_completion(
    ctx: Ctx, caller: Caller, request: Request, body: ChatRequest, idempotency_key: IdempotencyKey = None
) -> Response:
    """Researches the last message. A failure after the job has started is told in the message's content."""
    form = body.response_format or ResponseFormat()
    asked = Asked(
        conversation.read(body.messages, "messages"),
        depth_of(body.model),
        in_chat=True,
        schema=form.json_schema.shape if form.json_schema else None,
        wants_json=form.type != "text",
        options=body.citewell,
    )
    exchange = await open_exchange(ctx, caller.owner, request, asked, idempotency_key)
    if body.stream:
        return streams.event_stream(_streamed(ctx, exchange, body))
    return streams.slow_json(_whole(ctx, exchange, body))
