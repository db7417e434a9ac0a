"""Adding, cancelling, holding and listing steps. The engine does the rest."""

from typing import Any

from citewell.schemas.steps import StepView
from citewell.store.db import Row, Tx

INTERACTIVE, BATCH = 0, 1
QUEUES = {INTERACTIVE: "hi", BATCH: "lo"}
PAUSED = "the batch to be resumed"


def add(
    tx: Tx,
    kind: str,
    input: dict[str, Any],
    *,
    owner: str,
    job_id: str | None = None,
    priority: int = INTERACTIVE,
    label: str = "",
    delay_seconds: float = 0,
) -> int:
    """Queues a step, which is published when the transaction commits. `label` is shown to people."""
    state = "delayed" if delay_seconds else "ready"
    step_id: int = tx.value(
        """INSERT INTO steps (kind, input, owner, job_id, batch_id, priority, label, state, run_after)
           VALUES (%s, %s, %s, %s, (SELECT batch_id FROM jobs WHERE id = %s), %s, %s, %s,
                   now() + %s * interval '1 second')
           RETURNING id""",
        (kind, input, owner, job_id, job_id, priority, label, state, float(delay_seconds)),
    )
    if not delay_seconds:
        tx.ready_steps.append((step_id, QUEUES[priority]))
    return step_id


def make_ready(tx: Tx, where: str, params: dict[str, Any] | None = None, *, also: str = "") -> list[Row]:
    """Publishes the open steps that match `where`, with the assignments in `also`.

    Locked rows are skipped, so this needs no job's lock; the sweeper comes back for them.
    """
    rows = tx.all(
        f"""UPDATE steps SET state = 'ready', changed_at = now(), waiting_for = NULL {also and f", {also}"}
            WHERE id = ANY(ARRAY(
                SELECT id FROM steps WHERE finished_at IS NULL AND {where} FOR UPDATE SKIP LOCKED))
            RETURNING id, priority, job_id, kind""",
        params,
    )
    rows.sort(key=lambda row: (row["job_id"] or "", row["id"]))
    tx.ready_steps += [(row["id"], QUEUES[row["priority"]]) for row in rows]
    return rows


def cancel(tx: Tx, job_id: str, *, kinds: list[str] | None = None) -> None:
    """Cancels a job's open steps. A running one is stopped by its worker's next heartbeat."""
    tx.execute(
        """UPDATE steps SET state = 'cancelled', finished_at = now(), waiting_for = NULL,
                  worked = worked + CASE state WHEN 'running' THEN now() - changed_at ELSE '0' END
           WHERE job_id = %s AND finished_at IS NULL AND (%s::text[] IS NULL OR kind = ANY(%s))""",
        (job_id, kinds, kinds),
    )


def hold(tx: Tx, batch_id: str) -> bool:
    """Until `release`, no step of the batch's jobs starts. Returns False if it was held already."""
    if not tx.execute("INSERT INTO held_batches VALUES (%s) ON CONFLICT DO NOTHING", (batch_id,)):
        return False
    # Steps that are skipped here, or added later, are held when a worker comes to claim them.
    tx.execute(
        """UPDATE steps SET state = 'held', changed_at = now(), waiting_for = %s
           WHERE id = ANY(ARRAY(
               SELECT id FROM steps
               WHERE batch_id = %s AND finished_at IS NULL AND state IN ('ready', 'waiting')
               FOR UPDATE SKIP LOCKED))""",
        (PAUSED, batch_id),
    )
    return True


def release(tx: Tx, batch_id: str) -> None:
    tx.execute("DELETE FROM held_batches WHERE batch_id = %s", (batch_id,))
    make_ready(tx, "state = 'held' AND batch_id = %(batch)s", {"batch": batch_id})


def of_job(tx: Tx, job_id: str, after: int = 0, limit: int = 1000) -> list[StepView]:
    """The caller has checked who is asking."""
    rows = tx.all(
        """SELECT id, kind, label, state, attempt AS attempts, failures, waiting_for, error, errors,
                  created_at, started_at, finished_at, round(working, 3) AS working_seconds,
                  round(greatest(0, age - working), 3) AS waiting_seconds
           FROM steps, extract(epoch FROM coalesce(finished_at, now()) - created_at) AS age,
                extract(epoch FROM worked + CASE state WHEN 'running' THEN now() - changed_at ELSE '0' END)
                    AS working
           WHERE job_id = %s AND id > %s ORDER BY id LIMIT %s""",
        (job_id, int(after or 0), limit),
    )
    return [StepView.model_validate(row) for row in rows]
