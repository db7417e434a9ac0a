"""API keys. The admin key is a setting and has no row."""

import hashlib
import secrets

from citewell.errors import NotFound, OverQuota
from citewell.schemas.common import Listing
from citewell.schemas.keys import Key, KeyRequest, NewKey, Quota
from citewell.store.db import Tx, new_id
from citewell.store.paging import part

ADMIN = "admin"
CALLS_PER_JOB = 25
"""A quota allows this many calls outside jobs for each job, which is about what a job makes itself."""
_TODAY = "(now() AT TIME ZONE 'UTC')::date"
_JOBS_TODAY = f"CASE WHEN counted_day = {_TODAY} THEN counted_jobs ELSE 0 END"
_CALLS_TODAY = f"CASE WHEN counted_day = {_TODAY} THEN counted_calls ELSE 0 END"
_COLUMNS = f"id, name, hint, jobs_per_day, created_at, {_JOBS_TODAY} AS jobs_today"


def digest(key: str) -> str:
    """Keys are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def create(tx: Tx, request: KeyRequest) -> NewKey:
    key = f"cw_{secrets.token_urlsafe(32)}"
    row = tx.first(
        f"""INSERT INTO keys (id, name, hash, hint, jobs_per_day) VALUES (%s, %s, %s, %s, %s)
            RETURNING {_COLUMNS}""",
        (new_id("key"), request.name, digest(key), key[-4:], request.jobs_per_day),
    )
    return NewKey.model_validate({**(row or {}), "key": key})


def owner_of(tx: Tx, key: str) -> str | None:
    owner: str | None = tx.value("SELECT id FROM keys WHERE hash = %s", (digest(key),))
    return owner


def listing(tx: Tx, after: str | None = None, limit: int = 100) -> Listing[Key]:
    rows = tx.all(f"SELECT {_COLUMNS} FROM keys WHERE id > %s ORDER BY id LIMIT %s", (after or "", limit + 1))
    return part([Key.model_validate(row) for row in rows], limit)


def set_quota(tx: Tx, key_id: str, quota: Quota) -> Key:
    row = tx.first(
        f"UPDATE keys SET jobs_per_day = %s WHERE id = %s RETURNING {_COLUMNS}", (quota.jobs_per_day, key_id)
    )
    if not row:
        raise NotFound("There is no such key.")
    return Key.model_validate(row)


def revoke(tx: Tx, key_id: str) -> None:
    if not tx.execute("DELETE FROM keys WHERE id = %s", (key_id,)):
        raise NotFound("There is no such key.")
    tx.wake_ups.add(key_id)


def revoked(tx: Tx, key_ids: list[str]) -> set[str]:
    return set(key_ids) - {row["id"] for row in tx.all("SELECT id FROM keys WHERE id = ANY(%s)", (key_ids,))}


def charge(tx: Tx, owner: str, jobs: int) -> None:
    """Counts new jobs against the key's quota. Raises `OverQuota`, and the rollback takes the count back."""
    if owner == ADMIN or not jobs:
        return
    row = tx.first(
        f"""UPDATE keys SET counted_jobs = {_JOBS_TODAY} + %s, counted_calls = {_CALLS_TODAY},
                counted_day = {_TODAY}
            WHERE id = %s RETURNING counted_jobs, jobs_per_day""",
        (jobs, owner),
    )
    if row and row["jobs_per_day"] is not None and row["counted_jobs"] > row["jobs_per_day"]:
        left = max(0, row["jobs_per_day"] - row["counted_jobs"] + jobs)
        raise OverQuota(
            f"This key may start {row['jobs_per_day']:,} jobs a day and has {left:,} left. "
            "The count starts again at midnight UTC."
        )


def refund(tx: Tx, owner: str) -> None:
    """Takes back the count of one job that turned out not to be wanted."""
    tx.execute("UPDATE keys SET counted_jobs = greatest(0, counted_jobs - 1) WHERE id = %s", (owner,))


def take_call(tx: Tx, owner: str) -> bool:
    """Counts a use of a provider outside a job, unless the key has none left today."""
    return owner == ADMIN or bool(
        tx.execute(
            f"""UPDATE keys SET counted_calls = {_CALLS_TODAY} + 1, counted_jobs = {_JOBS_TODAY},
                    counted_day = {_TODAY}
                WHERE id = %s AND (jobs_per_day IS NULL OR {_CALLS_TODAY} < jobs_per_day::bigint * %s)""",
            (owner, CALLS_PER_JOB),
        )
    )


def charge_call(tx: Tx, owner: str) -> None:
    if not take_call(tx, owner):
        raise OverQuota(
            f"This key has used today's searches, fetches, direct replies and retries: {CALLS_PER_JOB} "
            "for each job of its quota. The count starts again at midnight UTC."
        )
