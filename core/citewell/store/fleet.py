"""The fleet as an operator sees it."""

from typing import Any

import redis

from citewell.schemas.jobs import Status
from citewell.schemas.steps import Fleet, QueueView, ServiceView, WorkerView
from citewell.store import steps
from citewell.store.db import Store, Tx
from citewell.store.limits import SERVICES, Limits

_MOST_HOSTS = 20


def workers(tx: Tx) -> list[WorkerView]:
    rows = tx.all("SELECT * FROM workers WHERE alive_until > now() ORDER BY id")
    return [WorkerView.model_validate(row) for row in rows]


def queues(tx: Tx) -> list[QueueView]:
    views = {steps.INTERACTIVE: QueueView(name="interactive"), steps.BATCH: QueueView(name="batch")}
    for row in tx.all(
        """SELECT priority, state, count(*), extract(epoch FROM now() - min(changed_at))::float AS age
           FROM steps WHERE finished_at IS NULL GROUP BY 1, 2"""
    ):
        setattr(views[row["priority"]], row["state"], row["count"])
        if row["state"] == "ready":
            views[row["priority"]].oldest_ready_seconds = max(0, row["age"])
    return list(views.values())


def job_counts(tx: Tx) -> dict[str, int]:
    rows = tx.all("SELECT status, count(*) FROM jobs GROUP BY 1")
    return {status.value: 0 for status in Status} | {row["status"]: row["count"] for row in rows}


def job_seconds(tx: Tx) -> dict[str, float]:
    """By percentile, how long the last hour's reports took."""
    seconds = tx.value(
        """SELECT percentile_cont('{0.5, 0.95}'::float[])
                  WITHIN GROUP (ORDER BY extract(epoch FROM finished_at - started_at))
           FROM jobs WHERE finished_at > now() - interval '1 hour' AND status IN ('completed', 'partial')"""
    )
    return dict(zip(("50", "95"), seconds or [], strict=False))


def _waiting(tx: Tx) -> dict[str, int]:
    rows = tx.all(
        """SELECT service, count(*) FROM steps WHERE finished_at IS NULL AND state = 'waiting'
           GROUP BY 1 ORDER BY 2 DESC"""
    )
    return {row["service"]: row["count"] for row in rows}


def services(store: Store) -> list[ServiceView]:
    waiting = store.call(_waiting)
    providers: Any = store.queue.redis.smembers(SERVICES)
    hosts = [name for name in waiting if name.startswith("host:")][:_MOST_HOSTS]
    limits, views = Limits(store.queue.redis), []
    for name in [*sorted(provider.decode() for provider in providers), *hosts]:
        view = limits.call("view", name)
        if view.get("unknown"):
            continue
        for limit in ("concurrency", "requests_per_minute", "tokens_per_minute"):
            each = [lane.get(limit) for lane in view["lanes"]]
            view[limit] = None if None in each else round(sum(each), 1)
        # Lua writes an empty list as an object.
        view |= {"name": name, "waiting": waiting.get(name, 0), "set_aside": view["set_aside"] or []}
        views.append(ServiceView.model_validate(view))
    return views


def snapshot(store: Store) -> Fleet:
    """Blocks on Postgres and Redis, so call it off the event loop."""
    try:
        used, reached = services(store), True
    except redis.RedisError:
        used, reached = [], False
    with store.transaction() as tx:
        return Fleet(workers=workers(tx), queues=queues(tx), services=used, redis=reached)
