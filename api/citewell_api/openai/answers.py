"""Follows an exchange to its answer."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg

from citewell import render
from citewell.errors import CitewellError
from citewell.schemas.common import Event
from citewell.schemas.jobs import Spend, Status
from citewell.store import exchanges, jobs, results
from citewell.store.db import Tx
from citewell.store.exchanges import Exchange
from citewell_api.context import Context
from citewell_api.openai import words

REPLY_SECONDS = 600
# Titles and triage are niceties, which a slow model must not hold up.
NICETY_SECONDS = 10


@dataclass(frozen=True)
class Answer:
    status: Status
    text: str = ""
    """The report, the plan to approve, or why there is neither."""
    citations: list[dict[str, Any]] = field(default_factory=list)
    usage: Spend = field(default_factory=Spend)
    error: str = ""


def failure(error: CitewellError, language: str) -> Answer:
    return Answer(Status.FAILED, words.say("failed", language, error.message), error=error.message)


def current(tx: Tx, owner: str, exchange_id: str) -> Answer:
    exchange = exchanges.get(tx, owner, exchange_id)
    language = exchange.request["language"]
    if exchange.reply:
        return Answer(Status.COMPLETED, exchange.reply.text, usage=exchange.reply.usage)
    if not exchange.job_id:
        step = tx.first("SELECT error->>'message' AS error FROM steps WHERE id = %s", (exchange.step_id,))
        error = step["error"] if step else "The model gave no reply."
        return failure(CitewellError(error), language) if error else Answer(Status.RUNNING)

    job = jobs.get(tx, owner, exchange.job_id)
    reason = job.error.message if job.error else ""
    if job.status == Status.AWAITING_APPROVAL and job.plan:
        return Answer(job.status, words.proposal(job.plan, language), usage=job.usage)
    if job.status in (Status.FAILED, Status.CANCELLED):
        return Answer(job.status, words.say(job.status, language, reason), usage=job.usage, error=reason)
    if not job.status.ended:
        return Answer(job.status)

    report = results.report(tx, owner, job.id)
    if jobs.owned(tx, owner, job.id, "options ? 'output_schema' AS structured")["structured"]:
        if report.data is None:
            return failure(CitewellError(reason or "A structured answer needs a model."), language)
        return Answer(job.status, json.dumps(report.data, ensure_ascii=False), usage=job.usage)
    text, links = render.markdown(report)
    if reason:
        text += f"\n*{words.say('partial', language, reason)}*\n"
    citations = [
        {"url": link.source.url, "title": link.source.title, "start_index": link.start, "end_index": link.end}
        for link in links
    ]
    return Answer(job.status, text, citations, job.usage)


async def await_step(ctx: Context, exchange: Exchange) -> None:
    """Waits for a direct reply, or for the verdict of triage unless the job ends first."""
    if not exchange.step_id:
        return
    needed = not exchange.job_id and not exchange.reply
    step = asyncio.create_task(ctx.result(exchange.step_id, REPLY_SECONDS if needed else NICETY_SECONDS))
    waits = [
        step,
        *([asyncio.create_task(ctx.wait(exchange.job_id, NICETY_SECONDS))] if exchange.job_id else []),
    ]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
        await asyncio.gather(*waits, return_exceptions=True)
    if needed:
        step.result()


async def progress(ctx: Context, exchange: Exchange, *, until_plan: bool) -> AsyncGenerator[Event]:
    """The events of the exchange's job, to its end or, with `until_plan`, until it waits for approval."""
    await await_step(ctx, exchange)
    if not exchange.job_id:
        return
    async with aclosing(ctx.follow(exchange.job_id)) as events:
        async for event in events:
            if until_plan and event.type == "job.awaiting_approval":
                job = await ctx.store.run(jobs.get, exchange.owner, exchange.job_id)
                if job.status == Status.AWAITING_APPROVAL:
                    return
            yield event


@asynccontextmanager
async def listening(ctx: Context, exchange: Exchange) -> AsyncIterator[None]:
    """Marks a client as waiting. If it hangs up and stays away, a job that is not deep is cancelled."""
    if not exchange.job_id:
        yield
        return
    await ctx.store.run(exchanges.join, exchange.id)
    delivered = hung_up = False
    try:
        yield
        delivered = True
    except (asyncio.CancelledError, GeneratorExit):
        hung_up = not ctx.hub.closing
        raise
    finally:
        seconds = ctx.settings.chat_disconnect_seconds if hung_up else None
        leaving = ctx.store.run(
            exchanges.leave, exchange.id, delivered=delivered, cancel_after_seconds=seconds
        )
        with suppress(psycopg.OperationalError):
            await asyncio.shield(leaving)
