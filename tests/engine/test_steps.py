import json

import pytest

from citewell.schemas.jobs import Status
from citewell.store import fleet, lifecycle, steps
from tests.support import eventually


def test_a_chain_runs_each_step_once_and_its_last_may_end_the_job(rig):
    job = rig.job()
    rig.add(job, then=[{"then": [{"end": True}]}])
    eventually(lambda: rig.job_row(job)["status"] == "completed")
    views = rig.store.call(steps.of_job, job)
    assert [(view.state, view.attempts) for view in views] == [("done", 1)] * 3
    assert rig.events(job, "step.done") == [{"step": view.id} for view in views]


def test_a_step_without_a_job_keeps_its_result_and_wakes_its_caller(rig):
    with rig.store.queue.redis.pubsub(ignore_subscribe_messages=True) as listener:
        listener.subscribe(rig.store.queue.channel)
        step = rig.add(sleep=0.1, result={"answer": "潮汐"})
        eventually(lambda: (listener.get_message() or {}).get("data") == f"step_{step}".encode())
    assert rig.step(step)["result"] == {"answer": "潮汐"}


def test_repeated_messages_run_a_step_once(rig):
    step = rig.add(sleep=0.2)
    rig.store.queue.send([(step, "hi")] * 5)
    rig.reach(step, "done")
    assert len(rig.noted("start", step)) == 1


def test_a_step_whose_message_was_lost_is_sent_again(rig):
    with rig.store.transaction() as tx:
        step = steps.add(tx, "plain", {}, owner="admin")
        tx.ready_steps.clear()
    rig.reach(step, "done")


def test_again_waits_changes_the_input_and_is_no_failure(rig):
    step = rig.add(again=0.5)
    assert rig.reach(step, "delayed")["waiting_for"] == "a friend"
    row = rig.reach(step, "done")
    assert (row["failures"], row["input"], row["waiting_for"]) == (0, {"again": 0.5, "been": True}, None)
    first, second = rig.noted("start", step)
    assert second["at"] - first["at"] >= 0.5


def test_a_delayed_step_does_not_run_early(rig):
    step = rig.store.call(steps.add, "plain", {}, owner="admin", delay_seconds=0.6)
    row = rig.reach(step, "done")
    assert (row["started_at"] - row["created_at"]).total_seconds() >= 0.6


def test_an_outage_is_tried_again_and_each_attempt_is_paid_for(rig):
    job = rig.job()
    rig.reach(rig.add(job, fail="Unavailable", times=1, pay=True), "done")
    [view] = rig.store.call(steps.of_job, job)
    assert (view.failures, view.error) == (1, None)
    assert [(error.attempt, error.code) for error in view.errors] == [(1, "unavailable")]
    assert view.waiting_seconds >= 0.7
    assert rig.job_row(job)["usage"]["input_tokens"] == 200


@pytest.mark.parametrize(
    ("kind", "script", "code", "attempts"),
    [
        ("plain", {"fail": "Unavailable"}, "unavailable", 2),
        ("plain", {"fail": "Refused"}, "refused", 1),
        ("plain", {"fail": "bug"}, "internal", 1),
        ("plain", {"fail_outcome": "bug"}, "internal", 1),
        ("plain", {"sql": "SELECT repeat('x', 2000000000)"}, "internal", 1),
        ("forgiving", {"fail": "Refused", "fail_give_up": "bug"}, "refused", 1),
        ("hasty", {"sleep": 30}, "timeout", 1),
        ("unheard.of", {}, "internal", 1),
    ],
)
def test_a_failure_that_nothing_takes_care_of_ends_the_job_with_its_cause(rig, kind, script, code, attempts):
    job = rig.job()
    sibling, step = rig.add(job, sleep=30), rig.add(job, kind, **script)
    row = rig.reach(step, "failed")
    assert (row["error"]["code"], row["attempt"]) == (code, attempts)
    assert (rig.job_row(job)["status"], rig.job_row(job)["error"]) == ("failed", row["error"])
    assert rig.step(sibling)["state"] == "cancelled"
    assert rig.events(job, "step.done") == rig.events(job, "step.given_up") == []


@pytest.mark.parametrize("script", [{"fail": "Refused"}, {"fail_outcome": "Refused"}])
def test_give_up_lets_the_job_go_on(rig, script):
    job = rig.job()
    rig.reach(rig.add(job, "forgiving", **script), "failed")
    assert rig.events(job, "step.given_up") == [{"code": "refused", "message": "Refused happened"}]
    assert rig.job_row(job)["status"] == "running"


def test_losing_the_database_in_a_handler_is_no_failure(rig):
    job = rig.job()
    step = rig.add(job, sql="SELECT pg_terminate_backend(pg_backend_pid())")
    eventually(lambda: rig.step(step)["attempt"] > 2)
    assert rig.step(step)["failures"] == 0
    rig.store.call(steps.cancel, job)


@pytest.mark.parametrize("deleted", [False, True])
def test_cancelling_or_deleting_a_job_aborts_its_call_and_frees_the_permit(rig, deleted):
    job, service = rig.job(), {"name": f"model:cancel{deleted}", "label": "the model", "concurrency": 1}
    step = rig.add(job, calls=[{"service": service, "seconds": 60}], pay=True)
    eventually(lambda: rig.noted("call", step))
    following = rig.add(calls=[{"service": service}])
    if deleted:
        rig.sql("DELETE FROM jobs WHERE id = %s RETURNING id", job)
    else:
        rig.store.call(lifecycle.end, job, Status.CANCELLED)
    rig.reach(following, "done", timeout=8)
    assert rig.noted("aborted", step)
    if not deleted:
        eventually(lambda: rig.job_row(job)["usage"].get("calls") == 1)
        assert (rig.step(step)["state"], rig.events(job, "step.done")) == ("cancelled", [])


def test_logs_name_the_job_and_step_and_hold_no_secret(rig):
    job = rig.job()
    step = rig.add(job, sql="SELECT 'sk-very-secret'::int")
    assert "sk-very" not in str(rig.reach(step, "failed")["error"])
    lines = [json.loads(line) for line in rig.log().splitlines()]
    [line] = [line for line in lines if line.get("step") == step and line["level"] == "error"]
    assert (line["job"], line["kind"]) == (job, "plain")
    assert 'integer: "***"' in line["message"]
    assert "sk-very" not in rig.log()


def test_the_fleet_lists_its_workers(rig):
    assert {worker.pid for worker in fleet.snapshot(rig.store).workers} == {it.pid for it in rig.workers}
