"""A job's start and end, which the API, batches and the research loop share.

Whoever changes a job or its steps locks the job's row first.
"""

from citewell.schemas.common import Problem
from citewell.schemas.jobs import Status
from citewell.store import events, steps
from citewell.store.db import Tx, as_json


def signal(tx: Tx, job_id: str, kind: str, input: dict[str, object] | None = None) -> None:
    """Queues `research.start`, `research.approve`, `research.finish` or `research.retry`."""
    job = tx.first("SELECT owner, batch_id FROM jobs WHERE id = %s FOR NO KEY UPDATE", (job_id,))
    if job:
        priority = steps.BATCH if job["batch_id"] else steps.INTERACTIVE
        steps.add(tx, kind, input or {}, owner=job["owner"], job_id=job_id, priority=priority)


def end(tx: Tx, job_id: str, status: Status, error: Problem | None = None) -> bool:
    """Ends a job and cancels its open steps. Returns False if it had already ended."""
    job = tx.first(
        """UPDATE jobs SET status = %s, error = %s, finished_at = now()
           WHERE id = %s AND finished_at IS NULL
           RETURNING owner, batch_id, options->>'webhook_url' AS webhook_url""",
        (status.value, as_json(error), job_id),
    )
    if not job:
        return False
    steps.cancel(tx, job_id)
    events.emit(tx, job_id, "job.ended", {"status": status.value, "error": error})
    # These are steps of their own so that no transaction locks a job and then its batch.
    if job["batch_id"]:
        steps.add(tx, "batch.advance", {"batch_id": job["batch_id"], "job_id": job_id}, owner=job["owner"])
    if job["webhook_url"]:
        told = {"id": job_id, "status": status.value, "url": job["webhook_url"]}
        steps.add(tx, "webhook.send", told, owner=job["owner"])
    return True
