"""An exchange is a request to an OpenAI-compatible route, with the job or direct reply that answers it."""

from datetime import datetime
from typing import Any

from citewell.errors import Conflict, NotFound
from citewell.schemas.common import Schema
from citewell.schemas.jobs import Spend, Status
from citewell.store import jobs, keys, lifecycle, steps
from citewell.store.db import Row, Tx, as_json, new_id

DIRECT_REPLY_DAYS = 7
REPEAT_SECONDS = 60
"""Later than this after its answer, the same request is a person asking for a new one."""


class DirectReply(Schema):
    text: str
    usage: Spend = Spend()


class Exchange(Schema):
    id: str
    owner: str
    job_id: str | None
    step_id: int | None
    """The step that writes the direct reply or, beside a job, judges whether one would be better."""
    reply: DirectReply | None
    request: dict[str, Any]
    created_at: datetime


def _exchange(row: Row | None) -> Exchange | None:
    return Exchange.model_validate(row) if row else None


def add(
    tx: Tx,
    owner: str,
    request: dict[str, Any],
    request_hash: str,
    idempotency_key: str | None,
    *,
    job_id: str | None = None,
    reply: str | None = None,
    step: tuple[str, dict[str, Any]] | None = None,
) -> Exchange:
    """`step` is the kind and input of a step to queue. Over quota, one that is optional is left out."""
    if step and not job_id and reply is None:
        keys.charge_call(tx, owner)
    elif step and not keys.take_call(tx, owner):
        step = None
    exchange_id = new_id("resp")
    step_id = step and steps.add(tx, step[0], {**step[1], "exchange": exchange_id}, owner=owner)
    if not job_id:
        tx.execute(
            """DELETE FROM exchanges WHERE id IN (
                   SELECT id FROM exchanges
                   WHERE job_id IS NULL AND created_at < now() - %s * interval '1 day'
                   LIMIT 100 FOR UPDATE SKIP LOCKED)""",
            (DIRECT_REPLY_DAYS,),
        )
    row = tx.first(
        """INSERT INTO exchanges (id, owner, job_id, step_id, reply, request, request_hash, idempotency_key)
           VALUES (%s, %s, %s, %s, %s, %s, %s, %s) RETURNING *""",
        (
            *(exchange_id, owner, job_id, step_id, as_json(None if reply is None else {"text": reply})),
            *(request, request_hash, idempotency_key),
        ),
    )
    return Exchange.model_validate(row)


def get(tx: Tx, owner: str, exchange_id: str) -> Exchange:
    found = _exchange(tx.first("SELECT * FROM exchanges WHERE id = %s AND owner = %s", (exchange_id, owner)))
    if not found:
        raise NotFound("There is no such response.")
    return found


def delete(tx: Tx, owner: str, exchange_id: str) -> None:
    if job_id := get(tx, owner, exchange_id).job_id:
        jobs.delete(tx, owner, job_id)
    tx.execute("DELETE FROM exchanges WHERE id = %s", (exchange_id,))


def repeated(
    tx: Tx, owner: str, request_hash: str, idempotency_key: str | None, *, retried: bool, guess: bool
) -> Exchange | None:
    """The exchange that a request repeats.

    `retried` says that the client marked it as a repeat. Chat clients do not, so with `guess` the same
    request also counts as one while its job runs or its report has not been seen.
    """
    jobs.take_turn(tx, owner, idempotency_key or request_hash)
    if idempotency_key:
        row = tx.first(
            "SELECT * FROM exchanges WHERE owner = %s AND idempotency_key = %s", (owner, idempotency_key)
        )
        if row and row["request_hash"] != request_hash:
            raise Conflict("This Idempotency-Key was used for a different request.", code="key_reused")
        return _exchange(row)
    return _exchange(
        tx.first(
            """SELECT e.* FROM exchanges e LEFT JOIN jobs ON jobs.id = job_id
               WHERE e.owner = %s AND e.request_hash = %s AND e.created_at > now() - interval '1 day' AND (
                   %s AND (e.created_at > now() - interval '1 hour' OR status IN ('queued', 'running'))
                   OR %s AND status NOT IN ('failed', 'cancelled')
                      AND coalesce(delivered_at, now()) >= now() - %s * interval '1 second')
               ORDER BY e.id DESC LIMIT 1""",
            (owner, request_hash, retried, guess, REPEAT_SECONDS),
        )
    )


def answered(tx: Tx, exchange_id: str, answer_hash: str) -> None:
    tx.execute("UPDATE exchanges SET answer_hash = %s WHERE id = %s", (answer_hash, exchange_id))


def job_behind(tx: Tx, owner: str, answer_hashes: list[str]) -> str | None:
    """The job that gave the last of these answers. Chat clients send a conversation's text, never its ids."""
    job_id: str | None = tx.value(
        """SELECT job_id FROM exchanges e JOIN jobs ON jobs.id = job_id
           WHERE e.owner = %(owner)s AND answer_hash = ANY(%(hashes)s)
           ORDER BY array_position(%(hashes)s::text[], answer_hash) DESC,
                    status = 'awaiting_approval' DESC, e.id DESC LIMIT 1""",
        {"owner": owner, "hashes": answer_hashes},
    )
    return job_id


def reply_directly(tx: Tx, owner: str, exchange_id: str, reply: DirectReply) -> None:
    """Takes the place of the exchange's job, unless the client already has the job's answer."""
    job_id = tx.value("SELECT job_id FROM exchanges WHERE id = %s", (exchange_id,))
    status = tx.value("SELECT status FROM jobs WHERE id = %s FOR NO KEY UPDATE", (job_id,))
    if tx.execute(
        "UPDATE exchanges SET reply = %s, job_id = NULL WHERE id = %s AND answer_hash IS NULL",
        (as_json(reply), exchange_id),
    ) and (job_id and status):
        jobs.delete(tx, owner, job_id)
        keys.refund(tx, owner)


def join(tx: Tx, exchange_id: str) -> None:
    tx.execute(
        "UPDATE exchanges SET listeners = listeners + 1, visits = visits + 1 WHERE id = %s", (exchange_id,)
    )


def leave(tx: Tx, exchange_id: str, *, delivered: bool, cancel_after_seconds: float | None) -> None:
    row = tx.first(
        """UPDATE exchanges SET listeners = listeners - 1,
               delivered_at = CASE WHEN %s THEN coalesce(delivered_at, now()) ELSE delivered_at END
           WHERE id = %s RETURNING owner, job_id, listeners, visits""",
        (delivered, exchange_id),
    )
    if row and row["job_id"] and not row["listeners"] and not delivered and cancel_after_seconds is not None:
        left = {"exchange": exchange_id, "visits": row["visits"]}
        steps.add(tx, "chat.abandon", left, owner=row["owner"], delay_seconds=cancel_after_seconds)


def abandon(tx: Tx, exchange_id: str, visits: int) -> None:
    """Cancels the job, unless it is deep or somebody has come back since `visits` was counted."""
    if job_id := tx.value(
        """SELECT job_id FROM exchanges e JOIN jobs ON jobs.id = job_id
           WHERE e.id = %s AND visits = %s AND options->>'depth' IS DISTINCT FROM 'deep'""",
        (exchange_id, visits),
    ):
        lifecycle.end(tx, job_id, Status.CANCELLED)
