"""One fault at a time, on workers whose steps are scripted."""

import signal

import psycopg
import pytest

from citewell.store import fleet
from tests.engine.rig import Rig
from tests.support import TestServers, eventually

SHORT_LEASE = {"CITEWELL_LEASE_SECONDS": "2"}


@pytest.fixture
def rig(env, tmp_path):
    with Rig(env | SHORT_LEASE, tmp_path) as running:
        yield running


def test_a_frozen_worker_loses_its_step_and_cannot_finish_it_on_waking(rig):
    frozen, job = rig.start(), rig.job()
    step = rig.add(job, sleep=0.5, pay=True)
    eventually(lambda: rig.noted("start", step))
    frozen.send_signal(signal.SIGSTOP)
    rig.start()
    assert rig.reach(step, "done")["errors"][0]["code"] == "worker_lost"
    frozen.send_signal(signal.SIGCONT)
    eventually(lambda: rig.job_row(job)["usage"]["calls"] == 2)
    assert rig.events(job, "step.done") == [{"step": step}]


def test_a_step_that_kills_its_workers_is_given_up_and_its_neighbours_are_not(rig):
    job = rig.job()
    innocent, poison = rig.add(job, "forgiving", sleep=0.5), rig.add(job, "forgiving", die=True)

    def carry_on():
        if all(worker.poll() is not None for worker in rig.workers):
            rig.start()
        return all(rig.step(step)["finished_at"] for step in (innocent, poison))

    eventually(carry_on, timeout=90)
    assert (rig.step(innocent)["state"], rig.step(poison)["error"]["code"]) == ("done", "worker_lost")
    assert len(rig.noted("start", poison)) == 4
    assert rig.job_row(job)["status"] == "running"


def test_sigterm_lets_short_steps_finish_and_hands_long_ones_back(rig):
    worker, job = rig.start(CITEWELL_DRAIN_SECONDS="1.5"), rig.job()
    short, long = rig.add(job, sleep=0.7, then=[{}]), rig.add(job, sleep=60)
    eventually(lambda: len(rig.noted("start", short, long)) == 2)
    worker.terminate()
    assert worker.wait(20) == 0
    rows = rig.sql("SELECT state, attempt, failures + crashes AS blamed FROM steps ORDER BY id")
    assert [tuple(row.values()) for row in rows] == [("done", 1, 0), ("ready", 1, 0), ("ready", 0, 0)]
    assert rig.store.call(fleet.workers) == []


def test_work_outlasts_an_emptied_redis_and_a_crashed_postgres_with_nothing_repeated(tmp_path):
    with TestServers() as servers, Rig(servers.fresh() | SHORT_LEASE, tmp_path) as rig:
        rig.start()
        call = {"service": {"name": "model:one", "label": "the model", "concurrency": 1}, "seconds": 0.2}
        ids = rig.add_all(rig.job(), [{"calls": [call]}] * 4)
        eventually(lambda: rig.sql("SELECT id FROM steps WHERE state = 'waiting'"))
        servers.redis.kill()
        servers.redis.restart()
        assert [rig.reach(step, "done")["failures"] for step in ids] == [0] * 4
        assert len(rig.noted("call", *ids)) == 4
        assert '"level":"error"' not in rig.log()

        step = rig.add(rig.job(), calls=[call | {"seconds": 1}])
        eventually(lambda: rig.noted("call", step))
        servers.crash_postgres()
        with pytest.raises(psycopg.OperationalError):
            rig.step(step)
        eventually(lambda: rig.noted("answer", step))
        servers.start_postgres()
        assert rig.reach(step, "done")["attempt"] == 1

        # The first use after a restart works, although every pooled connection is dead.
        servers.crash_postgres()
        servers.start_postgres()
        assert rig.step(step)["state"] == "done"
