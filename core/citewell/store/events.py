"""The event log of jobs and batches."""

from typing import Any

from citewell.schemas.common import Event
from citewell.store.db import Tx, as_json


def _tables(stream_id: str) -> tuple[str, str]:
    return ("batches", "batch_events") if stream_id.startswith("batch_") else ("jobs", "job_events")


def emit(tx: Tx, stream_id: str, type: str, data: dict[str, Any] | None = None) -> None:
    emit_all(tx, stream_id, [(type, data or {})])


def emit_all(tx: Tx, stream_id: str, events: list[tuple[str, dict[str, Any]]]) -> None:
    """Taking numbers locks the job or batch until commit, so they have no gaps and follow commit order."""
    if not events:
        return
    parents, table = _tables(stream_id)
    tx.execute(
        f"""WITH taken AS (
                UPDATE {parents} SET last_seq = last_seq + %(count)s WHERE id = %(id)s RETURNING id, last_seq)
            INSERT INTO {table} (stream_id, seq, type, data)
            SELECT id, last_seq - %(count)s + n, event->>0, event->1
            FROM taken, jsonb_array_elements(%(events)s) WITH ORDINALITY AS listed(event, n)""",
        {"id": stream_id, "count": len(events), "events": as_json(events)},
    )
    tx.wake_ups.add(stream_id)


def read(tx: Tx, stream_id: str, after: int = 0, limit: int = 1000) -> list[Event]:
    """The caller has checked who is asking."""
    rows = tx.all(
        f"""SELECT seq, type, at, data FROM {_tables(stream_id)[1]}
            WHERE stream_id = %s AND seq > %s ORDER BY seq LIMIT %s""",
        (stream_id, after, limit),
    )
    return [Event.model_validate(row) for row in rows]
