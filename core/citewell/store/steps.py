"""Adding and cancelling steps. The engine does the rest."""

from typing import Any

from citewell.store.db import Tx

INTERACTIVE, BATCH = 0, 1
QUEUES = {INTERACTIVE: "hi", BATCH: "lo"}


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
    step_id: int = tx.value(
        """INSERT INTO steps (kind, input, owner, job_id, priority, label, state, run_after)
           VALUES (%s, %s, %s, %s, %s, %s, %s, now() + %s * interval '1 second') RETURNING id""",
        (kind, input, owner, job_id, priority, label, "delayed" if delay_seconds else "ready", delay_seconds),
    )
    if not delay_seconds:
        tx.ready_steps.append((step_id, QUEUES[priority]))
    return step_id


def cancel(tx: Tx, job_id: str, *, kinds: list[str] | None = None) -> None:
    """Cancels a job's open steps. A running one is stopped by its worker's next heartbeat."""
    tx.execute(
        """UPDATE steps SET state = 'cancelled', finished_at = now()
           WHERE job_id = %s AND state IN ('delayed', 'ready', 'waiting', 'running')
             AND (%s::text[] IS NULL OR kind = ANY(%s))""",
        (job_id, kinds, kinds),
    )
