"""Finds the work that a fault left behind. Every worker sweeps; there is no leader."""

import logging

from citewell.schemas.common import Problem
from citewell.schemas.jobs import Status
from citewell.store import events, lifecycle, steps
from citewell.store.db import Store, Tx
from citewell_worker.engine import transitions
from citewell_worker.engine.pump import Pump

log = logging.getLogger(__name__)

_UNCLAIMED = "state = 'ready' AND changed_at < now() - interval '2 seconds'"


def sweep(store: Store, pump: Pump, lease_seconds: float | None) -> None:
    """With no `lease_seconds` no lease expires: a worker that was cut off cannot tell who else was."""
    with store.transaction(autocommit=True) as tx:
        groups = tx.all(
            """SELECT state, CASE state WHEN 'waiting' THEN service END AS service FROM steps
               WHERE finished_at IS NULL AND (state <> 'delayed' OR run_after <= now() OR waiting_for > '')
               GROUP BY 1, 2"""
        )
        states = {group["state"] for group in groups}
        if "running" in states and lease_seconds:
            for row in transitions.expire_leases(tx, lease_seconds):
                fields = {"job": row["job_id"], "step": row["id"], "kind": row["kind"]}
                log.warning("A lost worker's step will run again", extra={"fields": fields})
        if "delayed" in states:
            transitions.wake_delayed(tx)
        if "held" in states:
            transitions.wake_released(tx)
    for group in groups:
        if group["service"]:
            pump.nudge(group["service"])
    if states & {"waiting", "delayed"}:
        store.call(announce_waits)
    if "ready" in states:
        resend_lost(store)


def resend_lost(store: Store) -> None:
    """Age alone proves nothing under a backlog, so this looks for each old step's message."""
    with store.transaction(autocommit=True) as tx:
        old = tx.all(f"SELECT id, priority FROM steps WHERE finished_at IS NULL AND {_UNCLAIMED}")
        # Reading a long queue is not free, so one worker does it for all.
        if not old or not store.queue.redis.set("citewell:sweeping", 1, nx=True, ex=2):
            return
        lost = {row["id"] for row in old}
        for priority in {row["priority"] for row in old}:
            lost -= store.queue.queued(steps.QUEUES[priority])
        where = f"{_UNCLAIMED} AND id = ANY(%(ids)s::bigint[])"
        if lost and (sent := steps.make_ready(tx, where, {"ids": list(lost)})):
            log.info("Sent %d steps again", len(sent))


def announce_waits(tx: Tx) -> None:
    """Tells the watchers of a job that has nothing running why, at most twice a minute."""
    for job in tx.all(
        """SELECT id, reason FROM jobs JOIN (
               SELECT job_id, min(waiting_for) AS reason FROM steps
               WHERE finished_at IS NULL AND job_id IS NOT NULL GROUP BY job_id
               HAVING bool_and(state IN ('waiting', 'delayed')) AND min(waiting_for) IS NOT NULL
                  AND min(created_at) < now() - interval '2 seconds') AS waits ON job_id = id
           WHERE NOT EXISTS (
               SELECT FROM job_events WHERE stream_id = jobs.id AND seq > last_seq - 50
                  AND type = 'job.waiting' AND at > now() - interval '30 seconds')
             AND finished_at IS NULL
           FOR NO KEY UPDATE OF jobs SKIP LOCKED"""
    ):
        events.emit(tx, job["id"], "job.waiting", {"reason": job["reason"]})


def end_stalled(tx: Tx) -> None:
    """A running job with no open step can never move again. That is a bug, but it must not be a hang."""
    stalled = """status = 'running' AND created_at < now() - interval '1 minute' AND NOT EXISTS (
        SELECT FROM steps
        WHERE job_id = jobs.id AND coalesce(finished_at, now()) > now() - interval '1 minute')"""
    for job in tx.all(f"SELECT id FROM jobs WHERE {stalled} FOR NO KEY UPDATE SKIP LOCKED"):
        # Asked again under the lock, since a step may have been added just before it.
        if tx.first(f"SELECT id FROM jobs WHERE id = %s AND {stalled}", (job["id"],)):
            log.error("A job had no step left to run", extra={"fields": {"job": job["id"]}})
            problem = Problem(code="internal", message="The job had no step left to run. Retry it.")
            lifecycle.end(tx, job["id"], Status.FAILED, problem)
    tx.execute("DELETE FROM workers WHERE alive_until < now() - interval '1 hour'")
