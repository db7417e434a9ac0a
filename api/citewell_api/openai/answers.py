"""Follows an exchange to its answer."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg

from citewell import render
from citewell.errors import CitewellError, NotFound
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


async def _await_verdict(ctx: Context, owner: str, job_id: str, step_id: int) -> None:
    """Waits for triage, unless the job has an answer first."""
    verdict = asyncio.create_task(ctx.result(step_id, NICETY_SECONDS))
    ended = asyncio.create_task(ctx.wait(job_id, NICETY_SECONDS))
    try:
        await asyncio.wait([verdict, ended], return_when=asyncio.FIRST_COMPLETED)
        # Small talk finds no evidence, and that failure is not its answer.
        with suppress(NotFound):
            if not verdict.done() and (await ctx.store.run(jobs.get, owner, job_id)).status == Status.FAILED:
                await asyncio.wait([verdict])
    finally:
        verdict.cancel()
        ended.cancel()
        await asyncio.gather(verdict, ended, return_exceptions=True)


async def progress(ctx: Context, exchange: Exchange, *, until_plan: bool) -> AsyncGenerator[Event]:
    """The events of the exchange's job, to its end or, with `until_plan`, until it waits for approval."""
    if exchange.step_id and exchange.job_id:
        await _await_verdict(ctx, exchange.owner, exchange.job_id, exchange.step_id)
    elif exchange.step_id and exchange.reply:
        with suppress(CitewellError):
            await ctx.result(exchange.step_id, NICETY_SECONDS)
    elif exchange.step_id:
        await ctx.result(exchange.step_id, REPLY_SECONDS)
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
