"""What an owner can do with jobs. Another owner's job is `NotFound`, the same as one that never existed."""

import hashlib
import json
from typing import TypeVar

from citewell.errors import Conflict, Invalid, NotFound
from citewell.schemas.common import Listing
from citewell.schemas.jobs import Job, Plan, Status
from citewell.schemas.options import JobOptions, JobRequest
from citewell.store import documents, events, keys, lifecycle, retention
from citewell.store.db import Row, Tx, new_id
from citewell.store.paging import part

Options = TypeVar("Options", bound=JobOptions)

INHERITED = ("documents", "collections", "web", "exclude_sources")
COLUMNS = """id, topic, status, progress, usage, error, plan, batch_id, created_at, started_at, finished_at,
    coalesce(options->>'depth', 'standard') AS depth, options->>'parent' AS parent,
    coalesce(options->'metadata', '{}') AS metadata,
    CASE WHEN finished_at IS NULL THEN (
        SELECT waiting_for FROM steps
        WHERE job_id = jobs.id AND state IN ('waiting', 'delayed') AND waiting_for IS NOT NULL LIMIT 1
    ) END AS waiting"""


def from_row(row: Row) -> Job:
    """A job from a row of `SELECT {COLUMNS} FROM jobs`."""
    return Job.model_validate({**row, "progress": {**row["progress"], "waiting": row["waiting"]}})


def owned(tx: Tx, owner: str, job_id: str, columns: str = "status", *, lock: bool = False) -> Row:
    row = tx.first(
        f"SELECT {columns} FROM jobs WHERE id = %s AND owner = %s {'FOR NO KEY UPDATE' if lock else ''}",
        (job_id, owner),
    )
    if not row:
        raise NotFound("There is no such job.")
    return row


def get(tx: Tx, owner: str, job_id: str) -> Job:
    return from_row(owned(tx, owner, job_id, COLUMNS))


def options_of(tx: Tx, owner: str, job_id: str) -> JobOptions:
    return JobOptions.model_validate(owned(tx, owner, job_id, "options")["options"])


def check(tx: Tx, owner: str, options: Options, *, count: int = 1) -> Options:
    """Checks what the options refer to and takes `count` jobs from the owner's quota.

    Returns the options with what a follow-up inherits from its parent.
    """
    if options.documents or options.collections:
        documents.check(tx, owner, options.documents, options.collections)
    if options.parent:
        parent = tx.first(
            "SELECT status, options FROM jobs WHERE id = %s AND owner = %s", (options.parent, owner)
        )
        if not parent:
            raise Invalid("parent: there is no such job.")
        if not Status(parent["status"]).ended:
            raise Conflict("parent: that job has not ended yet.")
        wanted = (set(INHERITED) & parent["options"].keys()) - options.model_fields_set
        options = options.model_copy(update={name: parent["options"][name] for name in wanted})
    keys.charge(tx, owner, count)
    return options


def submit(tx: Tx, owner: str, request: JobRequest, idempotency_key: str | None = None) -> Job:
    """A repeat with the same `idempotency_key` returns the first job, or `Conflict` if it asks otherwise."""
    request_hash = None
    if idempotency_key:
        asked = json.dumps(request.model_dump(mode="json", exclude_defaults=True), sort_keys=True)
        request_hash = hashlib.sha256(asked.encode()).hexdigest()
        take_turn(tx, owner, idempotency_key)
        first = tx.first(
            f"SELECT {COLUMNS}, request_hash FROM jobs WHERE owner = %s AND idempotency_key = %s",
            (owner, idempotency_key),
        )
        if first and first["request_hash"] != request_hash:
            raise Conflict("This Idempotency-Key was used for a different request.", code="key_reused")
        if first:
            return from_row(first)
    options = check(tx, owner, request).model_dump(mode="json", exclude_defaults=True, exclude={"topic"})
    job_id = new_id("job")
    (row,) = tx.all(
        f"""INSERT INTO jobs (id, owner, topic, options, idempotency_key, request_hash)
            VALUES (%s, %s, %s, %s, %s, %s) RETURNING {COLUMNS}""",
        (job_id, owner, request.topic, options, idempotency_key, request_hash),
    )
    if named := options.get("documents"):
        documents.use(tx, job_id, named)
    events.emit(tx, job_id, "job.queued", {"topic": request.topic, "depth": request.depth})
    lifecycle.signal(tx, job_id, "research.start")
    return from_row(row)


def take_turn(tx: Tx, owner: str, name: str) -> None:
    """Makes simultaneous repeats of one request wait for the first to commit."""
    tx.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", (f"{owner} {name}",))


def listing(
    tx: Tx,
    owner: str,
    *,
    status: Status | None = None,
    search: str | None = None,
    batched: bool | None = None,
    after: str | None = None,
    limit: int = 50,
) -> Listing[Job]:
    """Newest first. `search` is a part of the topic; `batched` keeps only, or leaves out, batches' jobs."""
    conditions = {
        "owner = %s": owner,
        "status = %s": status and status.value,
        "strpos(lower(topic), lower(%s)) > 0": search or None,
        "(batch_id IS NOT NULL) = %s": batched,
        "id < %s": after or None,
    }
    given = {condition: value for condition, value in conditions.items() if value is not None}
    rows = tx.all(
        f"SELECT {COLUMNS} FROM jobs WHERE {' AND '.join(given)} ORDER BY id DESC LIMIT %s",
        (*given.values(), limit + 1),
    )
    return part([from_row(row) for row in rows], limit)


def _lock(tx: Tx, owner: str, job_id: str, action: str, *allowed: Status) -> Row:
    job = owned(tx, owner, job_id, "status, batch_id", lock=True)
    if job["status"] not in allowed:
        needed = " or ".join(allowed)
        raise Conflict(f"To {action} a job it must be {needed}, and this one is {job['status']}.")
    return job


def cancel(tx: Tx, owner: str, job_id: str) -> Job:
    """A job that has already ended stays as it is."""
    owned(tx, owner, job_id, lock=True)
    lifecycle.end(tx, job_id, Status.CANCELLED)
    return get(tx, owner, job_id)


def approve(tx: Tx, owner: str, job_id: str, plan: Plan | None = None) -> Job:
    _lock(tx, owner, job_id, "approve", Status.AWAITING_APPROVAL)
    tx.execute("UPDATE jobs SET status = 'running' WHERE id = %s", (job_id,))
    events.emit(tx, job_id, "job.approved")
    lifecycle.signal(tx, job_id, "research.approve", {"plan": plan and plan.model_dump(mode="json")})
    return get(tx, owner, job_id)


def finish(tx: Tx, owner: str, job_id: str) -> Job:
    _lock(tx, owner, job_id, "finish", Status.RUNNING)
    events.emit(tx, job_id, "job.finishing")
    lifecycle.signal(tx, job_id, "research.finish")
    return get(tx, owner, job_id)


def retry(tx: Tx, owner: str, job_id: str) -> Job:
    if _lock(tx, owner, job_id, "retry", Status.FAILED, Status.PARTIAL)["batch_id"]:
        raise Conflict("This job belongs to a batch: retry the batch.")
    keys.charge_call(tx, owner)
    reopen(tx, job_id)
    return get(tx, owner, job_id)


def reopen(tx: Tx, job_id: str) -> None:
    """Runs an ended job again from its last good steps."""
    tx.execute("UPDATE jobs SET status = 'queued', error = NULL, finished_at = NULL WHERE id = %s", (job_id,))
    events.emit(tx, job_id, "job.retried")
    lifecycle.signal(tx, job_id, "research.retry")


def delete(tx: Tx, owner: str, job_id: str) -> None:
    """Stops the job, and removes it with every page and temporary document that only it refers to."""
    job = owned(tx, owner, job_id, "batch_id, options->'documents' AS documents", lock=True)
    if job["batch_id"]:
        raise Conflict("This job belongs to a batch: cancel it, or delete the batch.")
    lifecycle.end(tx, job_id, Status.CANCELLED)
    retention.delete_jobs(tx, [job_id])
    if job["documents"]:
        documents.drop_unused(tx, job["documents"])
    tx.wake_ups.add(job_id)
