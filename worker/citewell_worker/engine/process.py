"""A worker process: Celery's consumer, the threads beside it, and an orderly exit."""

import asyncio
import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NoReturn

import psycopg
import redis

from citewell import logs
from citewell.settings import Settings, load_settings
from citewell.store import retention, steps
from citewell.store.db import Store
from citewell.store.queue import RUN_STEP
from citewell.store.stored_settings import LiveSettings
from citewell_worker.engine import sweeper
from citewell_worker.engine.contract import Kind
from citewell_worker.engine.heartbeat import Heartbeat
from citewell_worker.engine.pump import Pump
from citewell_worker.engine.runner import Runner

log = logging.getLogger(__name__)

# Leases recover lost work, not Celery: countdown, ETA, retry() and time limits are never used.
CELERY_SETTINGS = {
    "task_acks_late": True,
    "task_ignore_result": True,
    "worker_prefetch_multiplier": 1,
    "worker_enable_remote_control": False,
    "worker_enable_prefetch_count_reduction": False,
    "worker_cancel_long_running_tasks_on_connection_loss": False,
    "broker_connection_retry_on_startup": True,
    "broker_connection_max_retries": None,
    "broker_transport_options": {
        "queue_order_strategy": "priority",
        "priority_steps": [0],
        "ack_emulation": False,
        "socket_timeout": 5,
        "socket_connect_timeout": 2,
        "health_check_interval": 10,
    },
}


def _consume(runner: Runner, queues: list[str], slots: int) -> None:
    from celery import Celery
    from celery.app.trace import setup_worker_optimizations
    from celery.worker.consumer import Consumer
    from kombu.transport.redis import Channel

    # On losing Redis, kombu would try to put running steps' messages back, and then dump them to a file.
    Channel.do_restore = False

    def ensure_connected(consumer: Any, connection: Any) -> Any:
        """Celery's own back-off would leave the worker idle for up to 30 s after Redis is back."""
        while True:
            with suppress(redis.RedisError):
                runner.store.queue.redis.ping()
                return Consumer.ensure_connected(consumer, connection)
            time.sleep(0.25)

    app = Celery("citewell", fixups=[])
    # These two win over CELERY_BROKER_URL, which may be set for some other program.
    url = runner.store.queue.broker_url
    app.conf.update(CELERY_SETTINGS, broker_read_url=url, broker_write_url=url)

    def run_step(task: Any, step_id: int) -> None:
        runner.run_step(step_id, task.request.delivery_info["routing_key"])

    app.task(run_step, name=RUN_STEP, bind=True)
    app.finalize()
    setup_worker_optimizations(app, runner.id)
    app.WorkController(
        hostname=runner.id,
        pool_cls="threads",
        consumer_cls=type("PromptConsumer", (Consumer,), {"ensure_connected": ensure_connected}),
        concurrency=slots,
        queues=queues,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def _start(name: str, target: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=target, name=name, daemon=True)
    thread.start()
    return thread


def _repeat(name: str, seconds: float, *chores: Callable[[], object]) -> None:
    def run() -> None:
        away: set[object] = set()
        while True:
            for chore in chores:
                try:
                    chore()
                    away.discard(chore)
                except (psycopg.OperationalError, redis.RedisError) as error:
                    if not away:
                        server = "Redis" if isinstance(error, redis.RedisError) else "Postgres"
                        log.warning("The %s is waiting for %s: %s", name, server, error)
                    away.add(chore)
                except Exception:
                    log.exception("The %s failed", name)
            time.sleep(seconds)

    _start(name, run)


def _drain(runner: Runner, signals: list[int]) -> None:
    from celery.worker import state

    runner.draining = True
    state.should_stop = 0
    deadline = time.monotonic() + runner.settings.current.drain_seconds
    while runner.taken and signals == [signal.SIGTERM] and time.monotonic() < deadline:
        time.sleep(0.02)
    deadline = time.monotonic() + 3
    while runner.taken and time.monotonic() < deadline:
        for attempt in list(runner.attempts):
            runner.stop(attempt)
        time.sleep(0.02)
    with suppress(TimeoutError):
        asyncio.run_coroutine_threadsafe(runner.close_shared(), runner.loop).result(5)


def serve(
    kinds: Iterable[Kind],
    *,
    interactive: bool = False,
    concurrency: int | None = None,
    warm: Callable[[Settings], None] = lambda settings: None,
) -> NoReturn:
    """`warm` starts loading, in the background, what the first steps will need."""
    settings = load_settings()
    logs.configure(settings)
    # Each query gives up the interpreter lock several times, and would wait 5 ms for it each time.
    sys.setswitchinterval(0.001)
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: signals.append(number))

    # Steps may keep every connection of their store busy, so upkeep has its own: one for each thread.
    store, upkeep = Store(settings), Store(settings, connections=4)
    slots = concurrency or settings.worker_concurrency
    pump = Pump(upkeep)
    runner = Runner(kinds, store, LiveSettings(upkeep), pump)
    heartbeat = Heartbeat(runner, upkeep, interactive=interactive, slots=slots)
    # Without the stored settings a step might call the wrong provider.
    while not signals and not runner.settings.loaded:
        heartbeat.refresh_settings()
        if not runner.settings.loaded:
            log.warning("Waiting for Postgres, and for `citewell migrate` to have made the tables")
            time.sleep(1)

    def sweep() -> None:
        lease = runner.settings.current.lease_seconds
        sweeper.sweep(upkeep, pump, lease if heartbeat.is_steady else None)

    def clean() -> None:
        if upkeep.queue.redis.set("citewell:cleaning", runner.id, nx=True, ex=900):
            retention.clean(upkeep, runner.settings.current)

    _start("pump", pump.run)
    _repeat("heartbeat", 0.8, heartbeat.beat, heartbeat.renew_permits, heartbeat.refresh_settings)
    _repeat("sweeper", 1, sweep, upkeep.queue.redis.ping)
    _repeat("cleaner", 30, lambda: upkeep.call(sweeper.end_stalled), clean)
    queues = [steps.QUEUES[steps.INTERACTIVE]] if interactive else list(steps.QUEUES.values())
    consumer = _start("consumer", lambda: _consume(runner, queues, slots))
    gc.freeze()
    warm(runner.settings.current)
    log.info("Worker started", extra={"fields": {"worker": runner.id, "slots": slots, "queues": queues}})

    while not signals and consumer.is_alive():
        time.sleep(0.1)
    status = 0 if signals else 1
    _drain(runner, signals)
    with suppress(psycopg.Error):
        heartbeat.leave()
    log.info("Worker stopped")
    # An ordinary exit would wait for Celery's threads, and for any handler that ignored its cancellation.
    os._exit(status)
