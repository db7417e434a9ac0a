"""Prometheus metrics. They come from Postgres and Redis, so any API process speaks for the whole fleet."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from citewell.store import fleet
from citewell.store.db import Store
from citewell_api.context import Caller, Ctx

if TYPE_CHECKING:
    from prometheus_client import Metric

router = APIRouter(tags=["Health"])

# Field of a service, then the metric's name, type and help.
_SERVICE_METRICS = [
    ("calls", "calls", "counter", "Calls made."),
    ("rate_limited", "rate_limited", "counter", "Calls answered with 429."),
    ("tokens", "tokens", "counter", "Tokens used."),
    ("in_use", "in_flight", "gauge", "Calls in flight."),
    ("waiting", "waiting_steps", "gauge", "Steps that wait for a permit."),
    ("concurrency", "concurrency_limit", "gauge", "The set or learned limit on calls in flight."),
    ("requests_per_minute", "requests_per_minute_limit", "gauge", "The set or learned limit on requests."),
    ("tokens_per_minute", "tokens_per_minute_limit", "gauge", "The limit on tokens."),
    ("down", "down", "gauge", "1 while the provider is failing or has no working key."),
]


def _metric(
    name: str, help: str, samples: Iterable[tuple[dict[str, str], float | None]], type: str = "gauge"
) -> "Metric":
    from prometheus_client import Metric

    metric = Metric(f"citewell_{name}", help, type)
    for labels, value in samples:
        if value is not None:
            metric.add_sample(metric.name + ("_total" if type == "counter" else ""), labels, float(value))
    return metric


class _Collector:
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator["Metric"]:
        now = fleet.snapshot(self._store)
        with self._store.transaction() as tx:
            jobs, durations = fleet.job_counts(tx), fleet.job_seconds(tx)
        yield _metric("jobs", "Stored jobs.", (({"status": status}, n) for status, n in jobs.items()))
        yield _metric(
            "job_seconds",
            "Time from start to report, of the jobs that ended in the last hour.",
            (({"percentile": percentile}, seconds) for percentile, seconds in durations.items()),
        )
        yield _metric(
            "steps",
            "Open steps.",
            (
                ({"queue": queue.name, "state": state}, getattr(queue, state))
                for queue in now.queues
                for state in ("ready", "running", "waiting", "delayed", "held")
            ),
        )
        yield _metric(
            "oldest_ready_step_seconds",
            "How long a step has been waiting for a worker.",
            (({"queue": queue.name}, queue.oldest_ready_seconds) for queue in now.queues),
        )
        yield _metric("workers", "Live workers.", [({}, len(now.workers))])
        yield _metric(
            "worker_slots", "Steps that can run at once.", [({}, sum(w.slots for w in now.workers))]
        )
        yield _metric("redis_up", "1 if Redis answered.", [({}, now.redis)])
        # Host names would tell one key's holder what another is researching.
        services = [({"service": it.name}, it) for it in now.services if not it.name.startswith("host:")]
        for field, name, type, help in _SERVICE_METRICS:
            samples = ((labels, getattr(service, field)) for labels, service in services)
            yield _metric(f"provider_{name}", help, samples, type)
        set_aside = ((labels, len(service.set_aside)) for labels, service in services)
        yield _metric("provider_keys_set_aside", "Keys that the provider rejected.", set_aside)


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(ctx: Ctx, caller: Caller) -> Response:
    """The fleet's totals for Prometheus. Any key will do, so that a scraper need not hold the admin's."""
    from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

    return Response(generate_latest(_Collector(ctx.store)), media_type=CONTENT_TYPE_LATEST)
