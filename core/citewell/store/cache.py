"""What the fleet has fetched, and who is fetching what."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from citewell.store import pages
from citewell.store.db import Tx, as_json
from citewell.store.pages import StoredPage


@dataclass(frozen=True)
class Entry:
    value: dict[str, Any]
    page: StoredPage | None = None


@dataclass(frozen=True)
class Look:
    """With no entry, error or claim, another step is fetching it."""

    at: datetime
    entry: Entry | None = None
    error: dict[str, Any] | None = None
    claimed: bool = False


def look(tx: Tx, keys: list[bytes], step_id: int, max_age_seconds: float, since: datetime | None) -> Look:
    """Finds an entry under any of `keys`, or else tries to claim the first.

    An outcome later than `since`, when the caller began to wait, counts whatever its lifetime. A claim
    lasts while its attempt runs, so a step that dies, parks or is cancelled need not give it up.
    """
    row = tx.first(
        """WITH found AS (
               SELECT value, page_id, CASE WHEN failed_at > %(since)s THEN error END AS error FROM cache
               WHERE key = ANY(%(keys)s) AND (greatest(stored_at, failed_at) > %(since)s
                   OR stored_at > now() - %(age)s * interval '1 second' AND expires_at > now())
               ORDER BY stored_at DESC LIMIT 1
           ), claim AS (
               INSERT INTO cache (key, claimed_by, claimed_attempt)
               SELECT %(key)s, %(step)s, (SELECT attempt FROM steps WHERE id = %(step)s)
               WHERE NOT EXISTS (SELECT FROM found)
               ON CONFLICT (key) DO UPDATE
               SET claimed_by = %(step)s, claimed_attempt = excluded.claimed_attempt, held_until = '-infinity'
               -- The statement's snapshot hides what was committed while it waited for this row.
               WHERE cache.xmin = (SELECT xmin FROM cache WHERE key = %(key)s)
                 AND (cache.claimed_by IS NULL OR cache.claimed_by = %(step)s OR cache.held_until < now()
                     AND NOT EXISTS (SELECT FROM steps WHERE id = cache.claimed_by
                                     AND attempt = cache.claimed_attempt AND state = 'running'))
               RETURNING 1
           )
           SELECT now() AS at, EXISTS (SELECT FROM claim) AS claimed, found.*
           FROM (SELECT) AS one LEFT JOIN found ON true""",
        {"keys": keys, "key": keys[0], "step": step_id, "age": max_age_seconds, "since": since},
    )
    assert row
    if row["error"] or row["value"] is None:
        return Look(row["at"], error=row["error"], claimed=row["claimed"])
    page = next(iter(pages.load(tx, [row["page_id"]])), None) if row["page_id"] else None
    return Look(row["at"], Entry(row["value"], page) if page or not row["page_id"] else None)


def put(tx: Tx, key: bytes, entry: Entry, lifetime_seconds: float, owner: str | None) -> None:
    """Stores the entry's page too, under `owner`."""
    if entry.page:
        pages.add(tx, entry.page, owner=owner)
    tx.execute(
        """INSERT INTO cache (key, value, page_id, stored_at, expires_at)
           VALUES (%s, %s, %s, clock_timestamp(), now() + %s * interval '1 second')
           ON CONFLICT (key) DO UPDATE SET value = excluded.value, page_id = excluded.page_id,
               stored_at = excluded.stored_at, expires_at = excluded.expires_at, claimed_by = NULL,
               error = NULL, failed_at = '-infinity'""",
        (key, as_json(entry.value), entry.page and entry.page.id, lifetime_seconds),
    )


def fail(tx: Tx, key: bytes, step_id: int, error: dict[str, Any]) -> None:
    """Tells those who are waiting. Whoever comes later tries again."""
    tx.execute(
        """UPDATE cache SET claimed_by = NULL, error = %s, failed_at = clock_timestamp()
           WHERE key = %s AND claimed_by = %s""",
        (error, key, step_id),
    )


def hold(tx: Tx, key: bytes, step_id: int, seconds: float) -> None:
    """Keeps a claim between two attempts of its step."""
    tx.execute(
        "UPDATE cache SET held_until = now() + %s * interval '1 second' WHERE key = %s AND claimed_by = %s",
        (seconds, key, step_id),
    )


def take_turn(tx: Tx, key: bytes, interval_seconds: float) -> float:
    """Returns 0 at most once an interval over the whole fleet, and otherwise the seconds left."""
    if tx.execute(
        """INSERT INTO cache (key, expires_at) VALUES (%s, clock_timestamp() + %s * interval '1 second')
           ON CONFLICT (key) DO UPDATE SET expires_at = excluded.expires_at
           WHERE cache.expires_at <= clock_timestamp()""",
        (key, interval_seconds),
    ):
        return 0
    left = tx.value(
        "SELECT extract(epoch FROM expires_at - clock_timestamp()) FROM cache WHERE key = %s", (key,)
    )
    return max(float(left), 0.01)


def prune(tx: Tx, limit: int = 5000) -> list[str]:
    """Drops old entries and returns their pages' ids. The hour lets a step refer to a page just read."""
    rows = tx.all(
        """DELETE FROM cache WHERE key IN (
               SELECT key FROM cache WHERE expires_at < now() - interval '1 hour'
               LIMIT %s FOR UPDATE SKIP LOCKED
           ) RETURNING page_id""",
        (limit,),
    )
    return [row["page_id"] for row in rows if row["page_id"]]
