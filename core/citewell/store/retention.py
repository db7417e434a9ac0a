"""Deleting what is no longer wanted."""

from collections.abc import Sequence

from citewell.settings import Settings
from citewell.store import cache
from citewell.store.db import Store, Tx

_AT_ONCE = 200
# Steps may still be on their way to use a page that they stored, or took from the cache, a moment ago.
_A_WHILE_AGO = "now() - interval '1 hour'"
_IS_ORPHAN = """NOT EXISTS (SELECT FROM sources WHERE page_id = pages.id)
    AND NOT EXISTS (SELECT FROM documents WHERE page_id = pages.id)
    AND NOT EXISTS (SELECT FROM cache WHERE page_id = pages.id)"""


def drop_orphans(tx: Tx, page_ids: Sequence[str]) -> int:
    """Deletes those of the pages that no job, document or cache entry refers to."""
    # Locking first lets the second statement see a reference that was added meanwhile.
    locked = tx.value(
        f"SELECT ARRAY(SELECT id FROM pages WHERE id = ANY(%s) AND {_IS_ORPHAN} FOR UPDATE SKIP LOCKED)",
        (list(page_ids),),
    )
    return tx.execute(f"DELETE FROM pages WHERE id = ANY(%s) AND {_IS_ORPHAN}", (locked,)) if locked else 0


def delete_jobs(tx: Tx, job_ids: Sequence[str]) -> int:
    """Deletes jobs with all that they stored, and the pages that only they refer to."""
    ids = list(job_ids)
    read = tx.value("SELECT ARRAY(SELECT DISTINCT page_id FROM sources WHERE job_id = ANY(%s))", (ids,))
    deleted = tx.execute("DELETE FROM jobs WHERE id = ANY(%s)", (ids,))
    drop_orphans(tx, [page_id for page_id in read if page_id])
    return deleted


def _old_jobs(tx: Tx, days: float) -> int:
    """A batch's jobs stay as long as the batch, so that its export has no holes."""
    old = tx.value(
        """SELECT ARRAY(
               SELECT id FROM jobs WHERE finished_at < now() - %s * interval '1 day' AND batch_id IS NULL
               LIMIT %s FOR UPDATE SKIP LOCKED)""",
        (days, _AT_ONCE),
    )
    return delete_jobs(tx, old)


def _old_steps(tx: Tx) -> int:
    return tx.execute(
        f"""DELETE FROM steps WHERE id = ANY(ARRAY(
                SELECT id FROM steps WHERE job_id IS NULL AND finished_at < {_A_WHILE_AGO} LIMIT 5000))"""
    )


def _orphans(tx: Tx) -> list[str]:
    ids: list[str] = tx.value(
        f"SELECT ARRAY(SELECT id FROM pages WHERE fetched_at < {_A_WHILE_AGO} AND {_IS_ORPHAN} LIMIT 100000)"
    )
    return ids


def clean(store: Store, settings: Settings) -> None:
    """Works in small transactions, and is safe to run from several processes at once."""
    # These use this module.
    from citewell.store import batch_control, documents

    days = settings.retention_days
    while days and store.call(_old_jobs, days) + store.call(batch_control.delete_old, days):
        pass
    while store.call(_old_steps) + len(store.call(cache.prune)):
        pass
    while store.call(documents.drop_unused):
        pass
    orphans = store.call(_orphans)
    for start in range(0, len(orphans), _AT_ONCE):
        store.call(drop_orphans, orphans[start : start + _AT_ONCE])
