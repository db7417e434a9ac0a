"""A locked batch's sums. Nothing here reads more rows than the window holds."""

import time
from typing import Any, Self

from citewell.schemas.batches import BatchCounts, BatchStatus, Budget
from citewell.schemas.common import Problem, Schema
from citewell.schemas.jobs import Spend
from citewell.store import batches, events, steps
from citewell.store.db import Tx, as_json

_PACE_JOBS = 200
MAY_STILL_SPEND = """EXISTS (
    SELECT FROM model_reservations r JOIN steps s ON s.id = r.step_id
    WHERE r.job_id = jobs.id AND s.attempt = r.attempt AND s.state = 'cancelled'
      AND s.finished_at > now() - interval '3 s')"""
"""An ended job's last call goes on until its worker hears of it, and is recorded only then."""


class Tally(Schema):
    id: str
    owner: str
    status: BatchStatus
    error: Problem | None
    budget: Budget
    counts: BatchCounts
    usage: Spend
    spenders: int
    window_size: int
    pace: list[float]
    webhook_url: str | None

    @classmethod
    def lock(cls, tx: Tx, batch_id: str) -> Self | None:
        """None for a batch that was deleted."""
        row = tx.first(
            f"SELECT {', '.join(cls.model_fields)} FROM batches WHERE id = %s FOR NO KEY UPDATE", (batch_id,)
        )
        return cls.model_validate(row) if row else None

    def save(self, tx: Tx) -> None:
        tx.execute(
            """UPDATE batches SET status = %(status)s, error = %(error)s, budget = %(budget)s,
                   counts = %(counts)s, usage = %(usage)s, spenders = %(spenders)s,
                   window_size = %(window_size)s, pace = %(pace)s,
                   paused_at = CASE WHEN %(status)s = 'paused' THEN coalesce(paused_at, now()) END,
                   finished_at = CASE WHEN %(ended)s THEN coalesce(finished_at, now()) END
               WHERE id = %(id)s""",
            self.model_dump(mode="json") | {"ended": self.ended},
        )

    @property
    def ended(self) -> bool:
        return self.status in (BatchStatus.COMPLETED, BatchStatus.CANCELLED)

    def move(self, before: str, after: str, jobs: int = 1) -> None:
        setattr(self.counts, before, getattr(self.counts, before) - jobs)
        setattr(self.counts, after, getattr(self.counts, after) + jobs)

    def emit(self, tx: Tx, type: str, **data: Any) -> None:
        events.emit(tx, self.id, type, {"counts": self.counts, **data})

    def count_ended(self, tx: Tx, job_id: str | None = None, *, patient: bool = True) -> int:
        """Counts the window's jobs that have ended, and `job_id`. Repeating it changes nothing."""
        rows = tx.all(
            f"""SELECT position, job_id, counted.status AS before, counted.usage AS counted, job.*
                FROM (SELECT * FROM batch_rows WHERE batch_id = %(batch)s AND status = 'running'
                      UNION SELECT * FROM batch_rows WHERE job_id = %(job)s) AS counted,
                LATERAL (SELECT topic, status, error, usage, finished_at FROM jobs
                         WHERE id = job_id AND finished_at IS NOT NULL
                           {f"AND NOT {MAY_STILL_SPEND}" if patient else ""} LIMIT 1) AS job
                ORDER BY finished_at""",
            {"batch": self.id, "job": job_id},
        )
        for row in rows:
            now, counted = Spend(**row["usage"]), Spend(**row["counted"])
            self.usage = batches.plus(self.usage, now, counted)
            self.spenders += bool(now.calls and not counted.calls)
            tx.execute(
                """UPDATE batch_rows SET status = %s, usage = %s, share = '{}', answer = (
                       SELECT CASE WHEN length(opening) > 300 THEN left(opening, 299) || '…' ELSE opening END
                       FROM reports, json_extract_path_text(report, 'claims', '0', 'text') AS opening
                       WHERE reports.job_id = batch_rows.job_id)
                   WHERE job_id = %s""",
                (row["status"], as_json(now), row["job_id"]),
            )
            if row["before"] == row["status"]:
                continue
            self.move(row["before"], row["status"])
            if row["before"] == "running":
                self.pace = [*self.pace[-_PACE_JOBS:], time.time()]
            told = {name: row[name] for name in ("position", "job_id", "topic", "status", "error")}
            self.emit(tx, "batch.progress", seconds_left=batches.seconds_left(self.counts, self.pace), **told)
        return sum(row["before"] == "running" for row in rows)

    def pause(self, tx: Tx, error: Problem | None) -> None:
        self.status, self.error = BatchStatus.PAUSED, error
        steps.hold(tx, self.id)
        self.emit(tx, "batch.paused", error=error)
        if error:
            self._tell(tx)

    def run(self, tx: Tx) -> None:
        self.status, self.error, self.pace = BatchStatus.RUNNING, None, [time.time()]
        steps.release(tx, self.id)
        batches.nudge(tx, self.owner, self.id)

    def end(self, tx: Tx, status: BatchStatus) -> None:
        self.status, self.error = status, None
        steps.release(tx, self.id)
        self.emit(tx, "batch.ended", status=status.value)
        self._tell(tx)

    def _tell(self, tx: Tx) -> None:
        if self.webhook_url:
            told = self.model_dump(mode="json", include={"id", "status", "counts", "error"})
            steps.add(tx, "webhook.send", told | {"url": self.webhook_url}, owner=self.owner)
