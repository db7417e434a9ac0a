"""Moves a batch along: counts the jobs that have ended, and starts as many as its window and budget allow."""

import asyncio
from dataclasses import dataclass
from statistics import fmean

from citewell.schemas.batches import BatchStatus, Budget, Estimate
from citewell.schemas.common import Problem
from citewell.schemas.jobs import Spend
from citewell.schemas.options import Depth, JobOptions
from citewell.settings import Settings
from citewell.store import batches, events, lifecycle
from citewell.store.batch_tally import MAY_STILL_SPEND, Tally
from citewell.store.db import Row, Tx
from citewell_worker.engine.contract import Again, Attempt, Kind, Outcome
from citewell_worker.model.service import price
from citewell_worker.research.depths import PRESETS

TYPICAL_TOKENS: dict[Depth, int] = {"quick": 15_000, "standard": 45_000, "deep": 120_000}
# Roughly how a job's tokens divide, by role and by direction.
_ROLE_SHARES = {"plan": 0.05, "compress": 0.3, "evaluate": 0.1, "write": 0.35, "verify": 0.2}
_OUTPUT_SHARE = 0.15

LEAST_WINDOW = 8
_STEPS_A_JOB = 3
_HEADROOM = 3
"""A job stops gathering at half of its budget, so a share is this many typical jobs."""


def _token_price(settings: Settings) -> float | None:
    """Slow the first time, when the price list is loaded."""
    total = 0.0
    for role, share in _ROLE_SHARES.items():
        if (prices := price(settings, role)) is None:
            return None
        total += share * (prices[0] * (1 - _OUTPUT_SHARE) + prices[1] * _OUTPUT_SHARE)
    return total


def _one_job(tx: Tx, owner: str, options: JobOptions, token_price: float | None) -> Estimate:
    past = batches.history(tx, owner, options.depth, options.format)
    tokens = fmean(spend.tokens for spend in past) if past else TYPICAL_TOKENS[options.depth]
    tokens = min(tokens, options.max_tokens or tokens)
    # Past tokens at today's prices, since the model may have changed.
    cost = None if token_price is None else min(tokens * token_price, options.max_cost or float("inf"))
    return Estimate(tokens=round(tokens), cost=cost, basis="history" if past else "typical")


async def estimate(attempt: Attempt) -> Outcome:
    """What one job with the input's options is likely to spend."""
    step, options = attempt.step, JobOptions.model_validate(attempt.step.input)
    token_price = await asyncio.to_thread(_token_price, attempt.settings)
    return lambda tx: _one_job(tx, step.owner, options, token_price).model_dump()


@dataclass
class Purse:
    """One measure of a batch's budget, `tokens` or `cost`. Jobs cannot pass their shares, nor shares it."""

    name: str
    free: float
    typical: float
    most: float
    """The largest share of any use to a job."""
    untouched: bool

    def share(self, rivals: int, *, alone: bool) -> float:
        """0 when the job should wait."""
        wanted = min(self.most, max(_HEADROOM * self.typical, self.free / rivals))
        if self.free >= wanted:
            return wanted
        # What is left goes to one job at a time, for as long as it is likely to buy a report.
        return max(0, self.free) if alone and (self.untouched or self.free >= self.typical) else 0


def _purses(tx: Tx, tally: Tally, options: JobOptions, token_price: float | None) -> list[Purse]:
    held = tx.all("SELECT share FROM batch_rows WHERE batch_id = %s AND status = 'running'", (tally.id,))
    spent = {"tokens": tally.usage.tokens, "cost": tally.usage.cost or 0}
    if tally.spenders:
        typical = {name: amount / tally.spenders for name, amount in spent.items()}
    else:
        guess = _one_job(tx, tally.owner, options, token_price)
        typical = {"tokens": guess.tokens, "cost": guess.cost or 0}
    most = {
        "tokens": options.max_tokens or max(PRESETS[options.depth].max_tokens, _HEADROOM * typical["tokens"]),
        "cost": options.max_cost or float("inf"),
    }
    return [
        Purse(
            name,
            free=limit - spent[name] - sum(row["share"].get(name, 0) for row in held),
            typical=typical[name],
            most=most[name],
            untouched=not tally.spenders,
        )
        for name, limit in tally.budget.model_dump(exclude_none=True).items()
    ]


def _resize(tx: Tx, tally: Tally, ended: int) -> int:
    """Enough jobs that some always wait for the tightest limit, and no more: the rest would only wait too."""
    slots = tx.value("SELECT sum(slots) FROM workers WHERE alive_until > now() AND NOT interactive")
    waiting = tx.value(
        """SELECT count(DISTINCT job_id) FROM steps
           WHERE finished_at IS NULL AND batch_id = %s
             AND (state = 'waiting' AND service NOT LIKE 'host:%%'
                  OR state = 'ready' AND changed_at < now() - interval '1 second')""",
        (tally.id,),
    )
    size = tally.window_size
    if waiting < max(4, size // 4) and tally.counts.running + ended >= size:
        size += ended
    elif waiting > max(8, size // 2):
        size -= (ended + 1) // 2
    return max(LEAST_WINDOW, min(size, (slots or 0) // _STEPS_A_JOB))


def _start(tx: Tx, row: Row, options: Row, share: dict[str, float]) -> bool:
    """Returns False for a job that was cancelled while it waited."""
    before = Spend(**row["usage"])
    limits: dict[str, float] = {}
    if "tokens" in share:
        limits["max_tokens"] = max(1, before.tokens + int(share["tokens"]))
    if "cost" in share:
        limits["max_cost"] = (before.cost or 0) + share["cost"]
    limits = {name: min(limit, options.get(name, limit)) for name, limit in limits.items()}
    job = tx.first(
        """UPDATE jobs SET options = %s WHERE id = %s AND finished_at IS NULL
           RETURNING topic, started_at, last_seq""",
        (options | limits, row["job_id"]),
    )
    if not job:
        return False
    tx.execute(
        "UPDATE batch_rows SET status = 'running', share = %s WHERE job_id = %s", (share, row["job_id"])
    )
    if not job["last_seq"]:
        told = {"topic": job["topic"], "depth": options.get("depth", "standard")}
        events.emit(tx, row["job_id"], "job.queued", told)
    lifecycle.signal(tx, row["job_id"], "research.retry" if job["started_at"] else "research.start")
    return True


def _admit(tx: Tx, tally: Tally, settings: Settings, token_price: float | None) -> None:
    room = tally.window_size - tally.counts.running
    if room <= 0:
        return
    options = tx.value("SELECT options FROM batches WHERE id = %s", (tally.id,))
    purses = []
    if tally.budget != Budget() and settings.role("write"):
        if tally.budget.cost and token_price is None:
            message = (
                "The budget is in dollars, but the model's price is unknown. Set CITEWELL_INPUT_PRICE and "
                "CITEWELL_OUTPUT_PRICE, or resume with a budget in tokens."
            )
            tally.pause(tx, Problem(code="no_price", message=message))
            return
        purses = _purses(tx, tally, JobOptions.model_validate(options), token_price)
    started = []
    for row in tx.all(
        """SELECT position, job_id, usage FROM batch_rows WHERE batch_id = %s AND status = 'queued'
           ORDER BY position LIMIT %s""",
        (tally.id, room),
    ):
        rivals, alone = min(tally.counts.queued, 2 * tally.window_size), not tally.counts.running
        share = {purse.name: purse.share(rivals, alone=alone) for purse in purses}
        if empty := [purse for purse in purses if not share[purse.name]]:
            if alone:
                tally.pause(tx, _spent(tally, empty[0]))
            break
        if _start(tx, row, options, share):
            tally.move("queued", "running")
            started.append(row["position"])
            for purse in purses:
                purse.free -= share[purse.name]
    if started:
        tally.emit(tx, "batch.started", positions=started)


def _spent(tally: Tally, purse: Purse) -> Problem:
    amount = f"{tally.budget.tokens:,} tokens" if purse.name == "tokens" else f"${tally.budget.cost:g}"
    message = (
        f"Too little is left of the budget of {amount} for another job, with {tally.counts.queued:,} to go. "
        "Resume with a larger budget, or cancel the rest."
    )
    return Problem(code="over_budget", message=message)


def move_on(
    tx: Tx, batch_id: str, job_id: str | None, settings: Settings, token_price: float | None = None
) -> None:
    """Safe to repeat, and costs the same whatever the batch's size."""
    tally = Tally.lock(tx, batch_id)
    if not tally:
        return
    # `advance` has waited for the named job's last call, but not for the others'.
    ended = tally.count_ended(tx, job_id)
    if not tally.ended and tally.counts.ended == tally.counts.total:
        tally.end(tx, BatchStatus.COMPLETED)
    elif tally.status == BatchStatus.RUNNING and tally.counts.queued:
        tally.window_size = settings.batch_window or _resize(tx, tally, ended)
        _admit(tx, tally, settings, token_price)
    tally.save(tx)


def _look(tx: Tx, batch_id: str, job_id: str | None) -> Row | None:
    return tx.first(
        f"""SELECT budget->>'cost' IS NOT NULL AS priced,
                   (SELECT {MAY_STILL_SPEND} FROM jobs WHERE id = %s) AS spending
            FROM batches WHERE id = %s""",
        (job_id, batch_id),
    )


async def advance(attempt: Attempt) -> Outcome:
    batch_id, job_id = attempt.step.input["batch_id"], attempt.step.input.get("job_id")
    batch = await attempt.store.run(_look, batch_id, job_id)
    if batch and batch["spending"]:
        raise Again(delay_seconds=1)
    priced = batch and batch["priced"]
    token_price = await asyncio.to_thread(_token_price, attempt.settings) if priced else None
    return lambda tx: move_on(tx, batch_id, job_id, attempt.settings, token_price)


async def pause(attempt: Attempt) -> Outcome:
    """Follows the engine's hold on a batch, unless that was released meanwhile."""
    batch_id, error = attempt.step.input["batch_id"], Problem(**attempt.step.input["error"])

    def store(tx: Tx) -> None:
        tally = Tally.lock(tx, batch_id)
        is_held = tx.first("SELECT 1 FROM held_batches WHERE batch_id = %s", (batch_id,))
        if tally and is_held and tally.status == BatchStatus.RUNNING:
            tally.pause(tx, error)
            tally.save(tx)

    return store


KINDS = [Kind("batch.advance", advance), Kind("batch.pause", pause), Kind("batch.estimate", estimate)]
