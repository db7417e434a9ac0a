"""Creating and reading batches. Another owner's batch is `NotFound`."""

import hashlib
import json
import time

from citewell.errors import Conflict, NotFound
from citewell.schemas.batches import Batch, BatchCounts, BatchJob, BatchOptions, BatchStatus
from citewell.schemas.common import Listing
from citewell.schemas.jobs import Spend, Status
from citewell.schemas.options import Depth, JobOptions
from citewell.store import events, jobs, results, steps
from citewell.store.db import Row, Tx, as_json, new_id
from citewell.store.paging import part
from citewell.topics import TopicList

LEAST_WINDOW = 16
_SKIPPED_KEPT = 100
_RESULTS_AT_ONCE = 50
_COLUMNS = """id, name, status, error, budget, counts, usage, pace, input, created_at, finished_at,
    coalesce(options->>'depth', 'standard') AS depth, coalesce(options->>'format', 'report') AS format,
    coalesce(options->'metadata', '{}') AS metadata,
    ARRAY(SELECT jsonb_build_array((SELECT usage FROM jobs WHERE id = job_id), usage) FROM batch_rows
          WHERE batch_id = batches.id AND status = 'running') AS uncounted"""


def owned(tx: Tx, owner: str, batch_id: str, columns: str = "id", *, lock: bool = False) -> Row:
    row = tx.first(
        f"SELECT {columns} FROM batches WHERE id = %s AND owner = %s {'FOR NO KEY UPDATE' if lock else ''}",
        (batch_id, owner),
    )
    if not row:
        raise NotFound("There is no such batch.")
    return row


def plus(total: Spend, now: Spend, counted: Spend) -> Spend:
    """`total` with what a job has spent since it was last counted."""
    if now.calls == counted.calls:
        return total
    # A sum that left out the calls of unknown price would pass for the whole cost.
    unknown = now.cost is None or (total.calls and total.cost is None)
    return Spend(
        calls=total.calls + now.calls - counted.calls,
        input_tokens=total.input_tokens + now.input_tokens - counted.input_tokens,
        output_tokens=total.output_tokens + now.output_tokens - counted.output_tokens,
        cost=None if unknown else round((total.cost or 0) + (now.cost or 0) - (counted.cost or 0), 10),
    )


def seconds_left(counts: BatchCounts, pace: list[float]) -> int | None:
    """At the rate of the latest jobs. Older jobs are served first, so most running ones have just begun."""
    if len(pace) < 2:
        return None
    each = (max(time.time(), pace[-1]) - pace[0]) / (len(pace) - 1 + counts.running / 4)
    return round(each * (counts.queued + counts.running * 3 / 4))


def _from_row(row: Row) -> Batch:
    counts, usage = BatchCounts(**row["counts"]), Spend(**row["usage"])
    for now, counted in row["uncounted"]:
        usage = plus(usage, Spend(**now), Spend(**counted))
    left = seconds_left(counts, row["pace"]) if row["status"] == BatchStatus.RUNNING else None
    return Batch.model_validate(row | row["input"] | {"counts": counts, "usage": usage, "seconds_left": left})


def get(tx: Tx, owner: str, batch_id: str) -> Batch:
    return _from_row(owned(tx, owner, batch_id, _COLUMNS))


def listing(tx: Tx, owner: str, *, after: str | None = None, limit: int = 50) -> Listing[Batch]:
    """Newest first."""
    rows = tx.all(
        f"SELECT {_COLUMNS} FROM batches WHERE owner = %s AND id < %s ORDER BY id DESC LIMIT %s",
        (owner, after or "~", limit + 1),
    )
    return part([_from_row(row) for row in rows], limit)


def jobs_of(
    tx: Tx, owner: str, batch_id: str, *, status: Status | None = None, after: int = 0, limit: int = 100
) -> Listing[BatchJob]:
    """In input order."""
    columns = owned(tx, owner, batch_id, "input->'columns' AS columns")["columns"]
    rows = tx.all(
        f"""SELECT {jobs.COLUMNS}, position, cells, answer, admitted
            FROM (SELECT job_id, position, cells, answer, status = 'running' AS admitted FROM batch_rows
                  WHERE batch_id = %(id)s AND position > %(after)s::bigint
                        {"AND status = %(status)s" if status else ""}
                  ORDER BY position LIMIT %(limit)s) AS listed
            JOIN jobs ON jobs.id = job_id ORDER BY position""",
        {"id": batch_id, "after": after, "status": status and status.value, "limit": limit + 1},
    )
    found = []
    for row in rows:
        if row["admitted"] and row["status"] == Status.QUEUED:
            row["status"] = Status.RUNNING
        answer = row["answer"] if row["finished_at"] else None
        cells = dict(zip(columns, row["cells"], strict=True))
        found.append(
            BatchJob(**vars(jobs.from_row(row)), position=row["position"], input=cells, answer=answer)
        )
    return part(found, limit, lambda job: job.position)


def results_of(tx: Tx, owner: str, batch_id: str, after: int) -> list[Row]:
    """The next few rows in input order, each with its report or research as JSON in `body`."""
    is_research = owned(tx, owner, batch_id, "options->>'format' AS format")["format"] == "sections"
    rows = tx.all(
        """SELECT position, job_id, topic, cells, status, error, usage,
                  (SELECT report::text FROM reports
                   WHERE job_id = jobs.id AND status IN ('completed', 'partial')) AS body
           FROM (SELECT job_id, position, cells FROM batch_rows
                 WHERE batch_id = %s AND position BETWEEN %s AND %s) AS listed
           JOIN jobs ON jobs.id = job_id ORDER BY position""",
        (batch_id, after + 1, after + _RESULTS_AT_ONCE),
    )
    for row in rows:
        if is_research and row["status"] in (Status.COMPLETED, Status.PARTIAL):
            row["body"] = results.research(tx, owner, row["job_id"]).model_dump_json()
    return rows


def history(tx: Tx, owner: str, depth: Depth, format: str) -> list[Spend]:
    """What the owner's latest jobs of this kind spent."""
    rows = tx.all(
        """SELECT usage FROM (
               SELECT usage, options FROM jobs WHERE owner = %s AND status = 'completed'
               ORDER BY id DESC LIMIT 500) AS latest
           WHERE coalesce(options->>'depth', 'standard') = %s AND coalesce(options->>'format', 'report') = %s
             AND (usage->'calls')::int > 0 LIMIT 50""",
        (owner, depth, format),
    )
    return [Spend(**row["usage"]) for row in rows]


def create(
    tx: Tx, owner: str, request: BatchOptions, topics: TopicList, idempotency_key: str | None = None
) -> Batch:
    """A repeat with the same `idempotency_key` gives the first batch, or `Conflict` if it asks otherwise."""
    request_hash = None
    if idempotency_key:
        asked = request.model_dump(mode="json", exclude_defaults=True, exclude={"topics", "text"})
        whole = json.dumps([asked, topics.columns, topics.rows], sort_keys=True)
        request_hash = hashlib.sha256(whole.encode()).hexdigest()
        jobs.take_turn(tx, owner, idempotency_key)
        first = tx.first(
            f"SELECT {_COLUMNS}, request_hash FROM batches WHERE owner = %s AND idempotency_key = %s",
            (owner, idempotency_key),
        )
        if first and first["request_hash"] != request_hash:
            raise Conflict("This Idempotency-Key was used for a different request.", code="key_reused")
        if first:
            return _from_row(first)
    total = len(topics.topics)
    options = jobs.check(tx, owner, request, count=total).model_dump(
        mode="json", exclude_defaults=True, include=JobOptions.model_fields.keys() - {"webhook_url"}
    )
    read: Row = {"columns": topics.columns, "column": topics.column, "notes": topics.notes}
    batch_id, counts = new_id("batch"), BatchCounts(total=total, queued=total)
    tx.execute(
        """INSERT INTO batches (id, owner, name, options, output_schema, webhook_url, input, budget, counts,
                                window_size, idempotency_key, request_hash)
           VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s, %s)""",
        (
            *(batch_id, owner, request.name, options),
            request.output_schema and json.dumps(request.output_schema),
            request.webhook_url,
            as_json(read | {"skipped": topics.skipped[:_SKIPPED_KEPT]}),
            *(as_json(request.budget), as_json(counts), LEAST_WINDOW, idempotency_key, request_hash),
        ),
    )
    _add_jobs(tx, owner, batch_id, topics, options)
    events.emit(tx, batch_id, "batch.created", {"counts": counts})
    nudge(tx, owner, batch_id)
    return get(tx, owner, batch_id)


def _add_jobs(tx: Tx, owner: str, batch_id: str, topics: TopicList, options: Row) -> None:
    # The engine serves older ids first, so they follow the input.
    ids = sorted(new_id("job") for _ in topics.topics)
    # A job gets its other options when it starts: they may be large, and are the same for all.
    shown = {name: options[name] for name in ("depth", "format") if name in options}
    tx.execute(
        """WITH given AS (
               SELECT item->>0 AS id, item->>1 AS topic, item->2 AS cells, position
               FROM jsonb_array_elements(%(rows)s) WITH ORDINALITY AS listed(item, position)),
           made AS (
               INSERT INTO jobs (id, owner, batch_id, topic, options)
               SELECT id, %(owner)s, %(batch)s, topic, %(options)s FROM given)
           INSERT INTO batch_rows (batch_id, position, job_id, cells)
           SELECT %(batch)s, position, id, cells FROM given""",
        {
            "rows": as_json(list(zip(ids, topics.topics, topics.rows, strict=True))),
            "owner": owner,
            "batch": batch_id,
            "options": shown,
        },
    )


def nudge(tx: Tx, owner: str, batch_id: str) -> None:
    """Has a worker start as many of the batch's jobs as fit."""
    steps.add(tx, "batch.advance", {"batch_id": batch_id}, owner=owner)
