"""Links that open one report to anyone who has them."""

import secrets

from citewell.errors import Conflict, NotFound
from citewell.schemas.report import Report
from citewell.store import jobs, results
from citewell.store.db import Tx


def create(tx: Tx, owner: str, job_id: str) -> str:
    """Safe to repeat: a job has one link until it is revoked."""
    jobs.owned(tx, owner, job_id, lock=True)
    results.report(tx, owner, job_id)
    tx.execute(
        "INSERT INTO shares VALUES (%s, %s) ON CONFLICT DO NOTHING", (job_id, secrets.token_urlsafe(24))
    )
    return str(token_of(tx, job_id))


def revoke(tx: Tx, owner: str, job_id: str) -> None:
    jobs.owned(tx, owner, job_id)
    tx.execute("DELETE FROM shares WHERE job_id = %s", (job_id,))


def token_of(tx: Tx, job_id: str) -> str | None:
    """The caller has checked who is asking."""
    token: str | None = tx.value("SELECT token FROM shares WHERE job_id = %s", (job_id,))
    return token


def report(tx: Tx, token: str) -> Report:
    """A link dies with its owner's key, since nobody could revoke it afterwards."""
    gone = NotFound("This link does not exist, or was revoked.")
    job = tx.first(
        """SELECT id, owner FROM shares JOIN jobs ON id = job_id
           WHERE token = %s AND (owner = 'admin' OR owner IN (SELECT id FROM keys))""",
        (token,),
    )
    if not job:
        raise gone
    try:
        return results.report(tx, job["owner"], job["id"])
    except Conflict:
        # The reason is the owner's business.
        raise gone from None
