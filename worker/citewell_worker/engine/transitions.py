"""A step's changes of state, each one statement. docs/how-it-works.md draws them."""

from dataclasses import dataclass, field
from typing import Any

from citewell.errors import CitewellError
from citewell.store import steps, usage
from citewell.store.db import Row, Tx
from citewell_worker.engine.contract import Step

_KEEP_ERROR = """jsonb_path_query_array(errors, '$[last - 8 to last]') || (
    %(problem)s::jsonb || jsonb_build_object('attempt', attempt, 'started_at', changed_at, 'at', now()))"""
_IS_HELD = "EXISTS (SELECT FROM held_batches WHERE held_batches.batch_id = steps.batch_id)"


@dataclass(frozen=True)
class Claim:
    step: Step
    attempt: int
    batch_id: str | None
    crashes: int
    holds: int
    limited_seconds: float
    """How long ago the step first met a 429."""
    granted: dict[str, str] | None


@dataclass(frozen=True)
class Ending:
    """How an attempt leaves its step."""

    state: str
    error: CitewellError | None = None
    counts: bool = False
    """As a failure."""
    limited: bool = False
    """By a 429."""
    delay_seconds: float = 0
    waiting_for: str | None = None
    service: str | None = None
    tokens: int = 0
    changes: dict[str, Any] = field(default_factory=dict)


def claim(tx: Tx, step_id: int, worker: str) -> Claim | None:
    """None if the step is not ready, as after a repeated message, or if its batch is held."""
    row = tx.first(
        f"""UPDATE steps SET state = 'running', attempt = attempt + 1, worker = %s, changed_at = now(),
                   started_at = coalesce(started_at, now())
            WHERE id = %s AND state = 'ready' AND NOT {_IS_HELD}
            RETURNING id, kind, job_id, owner, priority, input, failures, attempt, batch_id, crashes, holds,
                      coalesce(extract(epoch FROM now() - limited_since), 0)::float, granted""",
        (worker, step_id),
    )
    if row:
        values = list(row.values())
        return Claim(Step(*values[:7]), *values[7:])
    tx.execute(
        f"""UPDATE steps SET state = 'held', changed_at = now(), waiting_for = %s
            WHERE id = %s AND state = 'ready' AND {_IS_HELD}""",
        (steps.PAUSED, step_id),
    )
    return None


def end(tx: Tx, claim: Claim, ending: Ending, calls: list[usage.Call]) -> bool:
    """Locks the job and records the calls. Returns False if the step is no longer this attempt's."""
    step = claim.step
    assignments = ["state = %(state)s", "granted = NULL", "waiting_for = %(waiting_for)s"]
    if ending.state in ("done", "failed"):
        assignments.append("finished_at = now()")
    else:
        assignments.append("""service = %(service)s, tokens = %(tokens)s, input = input || %(changes)s,
                              run_after = now() + %(delay_seconds)s * interval '1 second'""")
    if ending.error:
        assignments.append(f"errors = {_KEEP_ERROR}")
    if ending.state == "failed":
        assignments.append("error = %(problem)s")
    if ending.state == "held":
        assignments.append("holds = holds + 1, failures = 0, limited_since = NULL")
    elif ending.limited:
        assignments.append("limited_since = coalesce(limited_since, now())")
    elif ending.counts:
        assignments.append("failures = failures + 1")
    ours = tx.execute(
        # The count makes Postgres lock the job before it touches the step.
        f"""WITH job AS (SELECT FROM jobs WHERE id = %(job)s FOR NO KEY UPDATE)
            UPDATE steps SET {", ".join(assignments)}, ended_attempt = attempt,
                   worked = worked + (now() - changed_at), changed_at = now()
            WHERE (SELECT count(*) FROM job) >= 0 AND id = %(id)s AND attempt = %(attempt)s
              AND state = 'running'""",
        vars(ending)
        | {"id": step.id, "job": step.job_id, "attempt": claim.attempt}
        | {"problem": ending.error and ending.error.as_json(), "delay_seconds": float(ending.delay_seconds)},
    )
    if calls:
        _record(tx, claim, calls, bool(ours))
    if ours and ending.state == "ready":
        tx.ready_steps.append((step.id, steps.QUEUES[step.priority]))
    if ours and not step.job_id and ending.state in ("done", "failed"):
        tx.wake_ups.add(f"step_{step.id}")
    return bool(ours)


def _record(tx: Tx, claim: Claim, calls: list[usage.Call], ours: bool) -> None:
    step, job_id = claim.step, claim.step.job_id
    if not ours:
        job_id = tx.value("SELECT id FROM jobs WHERE id = %s FOR NO KEY UPDATE", (job_id,))
        if tx.value("SELECT ended_attempt FROM steps WHERE id = %s", (step.id,)) == claim.attempt:
            return  # An earlier try committed, and only its answer was lost.
    usage.record(tx, job_id, step.id, step.owner, calls)


def keep_result(tx: Tx, step_id: int, result: dict[str, Any]) -> None:
    tx.execute("UPDATE steps SET result = %s WHERE id = %s", (result, step_id))


def running_on(tx: Tx, worker: str) -> set[tuple[int, int]]:
    """Step ids, each with its attempt."""
    rows = tx.all(
        "SELECT id, attempt FROM steps WHERE finished_at IS NULL AND state = 'running' AND worker = %s",
        (worker,),
    )
    return {(row["id"], row["attempt"]) for row in rows}


def hand_back(tx: Tx, step_id: int, attempt: int) -> None:
    where = "state = 'running' AND id = %(id)s AND attempt = %(attempt)s"
    steps.make_ready(tx, where, {"id": step_id, "attempt": attempt}, also="granted = NULL")


def expire_leases(tx: Tx, lease_seconds: float) -> list[Row]:
    """No lease ends until Postgres has been up for a moment: nobody could renew while it was away."""
    return steps.make_ready(
        tx,
        """state = 'running' AND pg_postmaster_start_time() < now() - %(grace)s * interval '1 second'
           AND changed_at < now() - interval '2 seconds'
           AND NOT EXISTS (SELECT FROM workers WHERE workers.id = steps.worker AND alive_until > now())""",
        {
            "grace": min(3.0, lease_seconds),
            "problem": {"code": "worker_lost", "message": "The worker died or stopped answering."},
        },
        also=f"crashes = crashes + 1, granted = NULL, errors = {_KEEP_ERROR}",
    )


def wake_delayed(tx: Tx) -> None:
    steps.make_ready(tx, "state = 'delayed' AND run_after <= now()")


def wake_released(tx: Tx) -> None:
    """Steps that were held just as their batch was released."""
    steps.make_ready(tx, f"state = 'held' AND NOT {_IS_HELD}")
