"""Moves a batch along: counts the jobs that have ended, and starts as many as its window and budget allow."""

import asyncio

from citewell.errors import CitewellError
from citewell.schemas.batches import BatchStatus, Budget
from citewell.schemas.common import Problem
from citewell.schemas.jobs import Spend
from citewell.schemas.options import JobOptions
from citewell.settings import Settings
from citewell.store import batches, events, lifecycle
from citewell.store.batch_tally import MAY_STILL_SPEND, Tally
from citewell.store.db import Row, Tx
from citewell_worker import batch_budget as budget
from citewell_worker.engine.contract import Again, Attempt, Kind, Outcome, Step

_STEPS_A_JOB = 3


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
    if waiting < max(8, size // 3) and tally.counts.running + ended >= size:
        size += ended
    elif waiting > max(16, 2 * size // 3):
        size -= (ended + 1) // 2
    return max(batches.LEAST_WINDOW, min(size, (slots or 0) // _STEPS_A_JOB))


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
        purses = budget.purses(tx, tally, JobOptions.model_validate(options), token_price)
    started = []
    for row in tx.all(
        """SELECT position, job_id, usage FROM batch_rows WHERE batch_id = %s AND status = 'queued'
           ORDER BY position LIMIT %s""",
        (tally.id, room),
    ):
        share = {purse.name: purse.share(tally) for purse in purses}
        if empty := [purse for purse in purses if not share[purse.name]]:
            if not tally.counts.running:
                tally.pause(tx, empty[0].problem(tally))
            break
        if _start(tx, row, options, share):
            tally.move("queued", "running")
            started.append(row["position"])
            for purse in purses:
                purse.free -= share[purse.name]
    if started:
        tally.emit(tx, "batch.started", positions=started)


def move_on(
    tx: Tx, batch_id: str, job_id: str | None, settings: Settings, token_price: float | None = None
) -> None:
    """Safe to repeat, and costs the same whatever the batch's size."""
    tally = Tally.lock(tx, batch_id)
    if not tally:
        return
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
    token_price = await asyncio.to_thread(budget.token_price, attempt.settings) if priced else None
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


def _stand_still(tx: Tx, step: Step, error: CitewellError) -> None:
    """No further job would start, so the batch says why, and resuming it tries again."""
    tally = Tally.lock(tx, step.input["batch_id"])
    if tally and tally.status == BatchStatus.RUNNING:
        tally.pause(tx, Problem(**error.as_json()))
        tally.save(tx)


KINDS = [
    Kind("batch.advance", advance, _stand_still),
    Kind("batch.pause", pause, _stand_still),
    Kind("batch.estimate", budget.estimate),
]
