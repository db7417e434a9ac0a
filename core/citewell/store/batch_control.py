"""What an owner can do to a batch under way."""

from collections.abc import Sequence

from citewell.errors import Conflict
from citewell.schemas.batches import Batch, BatchStatus, Budget
from citewell.schemas.jobs import Status
from citewell.store import batches, lifecycle, retention, steps
from citewell.store.batch_tally import Tally
from citewell.store.db import Tx

_DELETED_AT_ONCE = 500


def _lock(tx: Tx, owner: str, batch_id: str) -> Tally:
    tally = Tally.lock(tx, batches.owned(tx, owner, batch_id, lock=True)["id"])
    assert tally
    return tally


def _saved(tx: Tx, tally: Tally) -> Batch:
    tally.save(tx)
    return batches.get(tx, tally.owner, tally.id)


def pause(tx: Tx, owner: str, batch_id: str) -> Batch:
    """Steps that are running finish, and no other starts."""
    tally = _lock(tx, owner, batch_id)
    if tally.ended:
        raise Conflict(f"This batch cannot be paused: it is {tally.status}.")
    if tally.status == BatchStatus.RUNNING:
        tally.pause(tx, None)
    return _saved(tx, tally)


def resume(tx: Tx, owner: str, batch_id: str, budget: Budget | None = None) -> Batch:
    tally = _lock(tx, owner, batch_id)
    if tally.ended:
        raise Conflict(f"This batch cannot be resumed: it is {tally.status}. Retry runs its jobs again.")
    tally.budget = budget or tally.budget
    if tally.status == BatchStatus.PAUSED:
        _unpause(tx, tally)
    else:
        batches.nudge(tx, owner, tally.id)
    return _saved(tx, tally)


def _unpause(tx: Tx, tally: Tally) -> None:
    # A pause is no part of a job's `max_seconds`.
    tx.execute(
        """UPDATE steps SET state = 'delayed', waiting_for = NULL,
                  run_after = run_after + (now() - greatest(paused_at, steps.created_at))
           FROM batches WHERE batches.id = %s AND steps.id = ANY(ARRAY(
               SELECT id FROM steps
               WHERE batch_id = %s AND finished_at IS NULL AND state IN ('delayed', 'held')
                 AND kind = 'research.alarm' FOR UPDATE SKIP LOCKED))""",
        (tally.id, tally.id),
    )
    tally.run(tx)
    tally.emit(tx, "batch.resumed")


def cancel(tx: Tx, owner: str, batch_id: str) -> Batch:
    """Finished reports are kept. A batch that has already ended stays as it is."""
    tally = _lock(tx, owner, batch_id)
    if not tally.ended:
        _stop(tx, tally)
    return _saved(tx, tally)


def _stop(tx: Tx, tally: Tally) -> None:
    running = "SELECT job_id FROM batch_rows WHERE batch_id = %s AND status = 'running' ORDER BY position"
    for row in tx.all(running, (tally.id,)):
        lifecycle.end(tx, row["job_id"], Status.CANCELLED)
    tally.count_ended(tx, patient=False)
    # Jobs outside the window have no steps, so one statement ends them all.
    tx.execute(
        """WITH waiting AS (
               UPDATE batch_rows SET status = 'cancelled' WHERE batch_id = %s AND status = 'queued'
               RETURNING job_id),
           ended AS (
               UPDATE jobs SET status = 'cancelled', finished_at = now(), last_seq = last_seq + 1
               FROM waiting WHERE id = job_id AND finished_at IS NULL RETURNING id, last_seq)
           INSERT INTO job_events (stream_id, seq, type, data)
           SELECT id, last_seq, 'job.ended', '{"status": "cancelled", "error": null}' FROM ended""",
        (tally.id,),
    )
    tally.move("queued", "cancelled", tally.counts.queued)
    tally.end(tx, BatchStatus.CANCELLED)


def retry(tx: Tx, owner: str, batch_id: str, statuses: Sequence[str], budget: Budget | None = None) -> Batch:
    """Queues the jobs that ended so. Each goes on from its last good steps, and a paused batch resumes."""
    tally = _lock(tx, owner, batch_id)
    tally.budget = budget or tally.budget
    tally.count_ended(tx)
    if not any(getattr(tally.counts, status) for status in statuses):
        raise Conflict(f"This batch has no {' or '.join(statuses)} job to retry.", code="nothing_to_retry")
    tx.execute(
        """WITH again AS (
               UPDATE batch_rows SET status = 'queued' WHERE batch_id = %s AND status = ANY(%s)
               RETURNING job_id),
           reopened AS (
               UPDATE jobs SET status = 'queued', error = NULL, finished_at = NULL, last_seq = last_seq + 1
               FROM again WHERE id = job_id RETURNING id, last_seq)
           INSERT INTO job_events (stream_id, seq, type, data)
           SELECT id, last_seq, 'job.retried', '{}' FROM reopened""",
        (tally.id, list(statuses)),
    )
    for status in statuses:
        tally.move(status, "queued", getattr(tally.counts, status))
    if tally.status == BatchStatus.PAUSED:
        _unpause(tx, tally)
    elif tally.ended:
        tally.run(tx)
    else:
        batches.nudge(tx, owner, tally.id)
    tally.emit(tx, "batch.retried")
    return _saved(tx, tally)


def delete(tx: Tx, owner: str, batch_id: str) -> None:
    """Stops the batch, and removes it with its jobs and every page that only they refer to."""
    tally = _lock(tx, owner, batch_id)
    if not tally.ended:
        _stop(tx, tally)
    ids = [row["job_id"] for row in tx.all("SELECT job_id FROM batch_rows WHERE batch_id = %s", (tally.id,))]
    tx.execute("DELETE FROM batches WHERE id = %s", (tally.id,))
    for start in range(0, len(ids), _DELETED_AT_ONCE):
        retention.delete_jobs(tx, ids[start : start + _DELETED_AT_ONCE])
    steps.release(tx, tally.id)
    tx.wake_ups.add(tally.id)


def delete_old(tx: Tx, days: float) -> int:
    """Deletes one batch that ended this long ago, if there is one."""
    old = tx.first(
        """SELECT id, owner FROM batches WHERE finished_at < now() - %s * interval '1 day'
           LIMIT 1 FOR UPDATE SKIP LOCKED""",
        (days,),
    )
    if old:
        delete(tx, old["owner"], old["id"])
    return int(bool(old))
