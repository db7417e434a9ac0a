"""Summaries that only the dashboard shows. But for `job_counts`, the caller has checked who is asking."""

from citewell.schemas.common import Event
from citewell.schemas.jobs import Source
from citewell.store.db import Row, Tx


def job_counts(tx: Tx, owner: str, search: str, *, with_batches: bool) -> dict[str, int]:
    rows = tx.all(
        """SELECT status, count(*) AS jobs FROM jobs
           WHERE owner = %s AND (%s OR batch_id IS NULL) AND strpos(lower(topic), lower(%s)) > 0
           GROUP BY status""",
        (owner, with_batches, search),
    )
    return {row["status"]: row["jobs"] for row in rows}


def latest_events(tx: Tx, job_id: str, each: int) -> list[tuple[Event, int]]:
    """The last few of each type in each section, oldest first, each with how many there are of its sort."""
    rows = tx.all(
        """SELECT seq, type, at, data, total FROM job_events JOIN (
               SELECT unnest((array_agg(seq ORDER BY seq DESC))[:%(each)s]) AS seq, count(*) AS total
               FROM job_events WHERE stream_id = %(job)s GROUP BY type, data->'section'
           ) latest USING (seq) WHERE stream_id = %(job)s ORDER BY seq""",
        {"job": job_id, "each": each},
    )
    return [(Event.model_validate(row), row["total"]) for row in rows]


def failed_sources(tx: Tx, job_id: str, limit: int) -> list[Source]:
    rows = tx.all(
        "SELECT * FROM sources WHERE job_id = %s AND status = 'failed' ORDER BY id LIMIT %s", (job_id, limit)
    )
    return [Source.model_validate(row) for row in rows]


def page_part(tx: Tx, page_id: str, start: int, end: int) -> Row | None:
    """`text[start:end]`, without carrying a whole book out of the database."""
    return tx.first(
        "SELECT substr(text, %s::int, %s::int) AS text, fetched_at FROM pages WHERE id = %s",
        (start + 1, end - start, page_id),
    )


def last_hour(tx: Tx) -> list[Row]:
    """Thirty spans of two minutes, oldest first: steps finished, attempts failed, tokens and cost."""
    return tx.all(
        """WITH first AS (SELECT date_bin('2 min', now(), 'epoch') - interval '58 min' AS start)
           SELECT start, coalesce(steps, 0) AS steps, coalesce(errors, 0) AS errors,
                  coalesce(tokens, 0) AS tokens, cost
           FROM (SELECT generate_series(start, now(), '2 min') AS start FROM first) spans
           LEFT JOIN LATERAL (
               SELECT count(*) AS steps FROM steps
               WHERE finished_at >= start AND finished_at < start + '2 min') finished ON true
           LEFT JOIN LATERAL (
               SELECT sum(input_tokens + output_tokens) AS tokens, sum(cost) AS cost FROM model_calls
               WHERE at >= start AND at < start + '2 min') spent ON true
           LEFT JOIN (
               SELECT date_bin('2 min', (one->>'at')::timestamptz, 'epoch') AS start, count(*) AS errors
               FROM steps, jsonb_array_elements(errors) AS one
               WHERE errors <> '[]' AND changed_at > now() - interval '1 hour' GROUP BY 1
           ) failed USING (start)
           ORDER BY start"""
    )


def recent_errors(tx: Tx, owner: str) -> list[Row]:
    """The last hour's commonest failures. A message may name a page, so only the owner's own are given."""
    return tx.all(
        """SELECT kind, errors->-1->>'code' AS code, count(*) AS steps, max(changed_at) AS at,
                  max(errors->-1->>'message') FILTER (WHERE owner = %s) AS message
           FROM steps WHERE errors <> '[]' AND changed_at > now() - interval '1 hour'
           GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT 10""",
        (owner,),
    )


def batch_last_seq(tx: Tx, batch_id: str) -> int:
    return int(tx.value("SELECT last_seq FROM batches WHERE id = %s", (batch_id,)) or 0)
