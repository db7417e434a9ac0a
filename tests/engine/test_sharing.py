"""Limits, keys and turns, across two worker processes."""

import itertools

import pytest

from citewell.store import fleet, steps
from tests.support import eventually


def calling(name, seconds=0, answers=None, retry_after=None, tokens=0, **limits):
    service = {"name": name, "label": name.split(":")[1], **limits}
    call = {"seconds": seconds, "answers": answers, "retry_after": retry_after, "tokens": tokens}
    return {"calls": [{"service": service, **call}]}


def finish(rig, ids):
    return [rig.reach(step, "done") for step in ids]


def view(rig, name):
    return next(service for service in fleet.services(rig.store) if service.name == name)


def test_concurrency_holds_across_workers_and_a_parked_step_is_claimed_only_twice(rig):
    ids = rig.add_all(rig.job(), [calling("model:three", 0.1, concurrency=3)] * 24)
    rows = finish(rig, ids)
    edges = sorted(
        (it["at"], change) for what, change in [("call", 1), ("answer", -1)] for it in rig.noted(what, *ids)
    )
    assert max(itertools.accumulate(change for _, change in edges)) == 3
    assert max(row["attempt"] for row in rows) == 2
    assert (view(rig, "model:three").calls, view(rig, "model:three").in_use) == (24, 0)


def test_a_rate_holds_across_workers(rig):
    ids = rig.add_all(None, [calling("search:paced", requests_per_minute=600)] * 12)
    asked = rig.step(ids[0])["created_at"].timestamp()
    finish(rig, ids)
    for number, call in enumerate(rig.noted("call", *ids)):
        assert call["at"] >= asked + number * 0.1


def test_a_spent_token_limit_parks_a_step_and_its_job_says_why(rig):
    job, call = rig.job(), calling("model:tokens", tokens=700, tokens_per_minute=1000)
    rig.reach(rig.add(job, **call), "done")
    step = rig.add(job, **call)
    assert eventually(lambda: rig.events(job, "job.waiting")) == [{"reason": "tokens"}]
    assert (rig.step(step)["state"], rig.step(step)["waiting_for"]) == ("waiting", "tokens")
    assert (view(rig, "model:tokens").tokens_last_minute, view(rig, "model:tokens").waiting) == (700, 1)
    rig.store.call(steps.cancel, job)


def test_a_single_job_goes_first_then_owners_and_batches_take_turns_oldest_job_first(rig):
    blocker, call = rig.job(), calling("model:turns", concurrency=1)
    block = rig.add(blocker, **calling("model:turns", 60, concurrency=1))
    eventually(lambda: rig.noted("call", block))
    old, new = rig.job("ann", "batch_big"), rig.job("ann", "batch_big")
    jobs = {
        "new": new,
        "old": old,
        "small": rig.job("ann", "batch_small"),
        "bob": rig.job("bob", "batch_bob"),
    }
    names = {step: name for name, job in jobs.items() for step in rig.add_all(job, [call] * 6)}
    names[rig.add(rig.job("ann"), **call)] = "single"
    for step in names:
        rig.reach(step, "waiting")
    rig.store.call(steps.cancel, blocker)
    finish(rig, names)
    order = [names[call["step"]] for call in rig.noted("call", *names)]
    assert order[0] == "single"
    assert 5 <= order[:13].count("bob") <= 6
    assert 2 <= order[:13].count("small") <= 4
    assert [name for name in order if name in ("old", "new")] == ["old"] * 6 + ["new"] * 6


def test_a_429_pauses_everyone_and_is_no_failure(rig):
    first = rig.add(**calling("model:busy", answers={"1": "RateLimited"}, retry_after=1))
    assert "slow down" in rig.reach(first, "waiting")["waiting_for"]
    second = rig.add(**calling("model:busy"))
    assert [row["failures"] for row in finish(rig, [first, second])] == [0, 0]
    refused, *later = rig.noted("answer", first, second)
    assert min(call["at"] for call in later) >= refused["at"] + 1


def test_a_provider_that_only_ever_answers_429_is_given_up_in_the_end(rig):
    step = rig.add(**calling("model:never", answers={"always": "RateLimited"}, retry_after=0.5))
    assert rig.reach(step, "failed")["error"]["code"] == "rate_limited"
    assert len(rig.noted("call", step)) > 3


def test_a_hosts_short_429_is_waited_out_and_a_long_one_gives_up_its_pages(rig):
    rig.reach(rig.add(**calling("host:brief", answers={"1": "RateLimited"}, retry_after=0.2)), "done")
    ids = rig.add_all(None, [calling("host:slow", 0.3, {"1": "RateLimited"}, 600, concurrency=1)] * 3)
    assert [rig.reach(step, "failed")["error"]["code"] for step in ids] == ["rate_limited"] * 3
    assert len(rig.noted("call", *ids)) == 1


def test_keys_rotate_and_a_dead_one_is_set_aside_and_reported(rig):
    call = calling("search:keys", answers={"key-b": "KeyRejected"}, keys=["key-a", "key-b", "key-c"])
    ids = [rig.reach(rig.add(**call), "done")["id"] for _ in range(4)]
    assert [call["key"][-1] for call in rig.noted("call", *ids)] == list("abcac")
    assert [(key.number, key.code) for key in view(rig, "search:keys").set_aside] == [(2, "bad_key")]
    assert b"key-a" not in rig.store.queue.redis.get("citewell:limits:search:keys")


def test_with_no_key_left_the_step_fails_and_a_mended_key_works_at_once(rig):
    step = rig.add(**calling("search:dead", answers={"always": "KeyRejected"}, keys=["a", "b"]))
    assert rig.reach(step, "failed")["error"]["code"] == "bad_key"
    assert view(rig, "search:dead").down
    rig.reach(rig.add(**calling("search:dead", keys=["a", "b"])), "done")
    assert not view(rig, "search:dead").down


def test_two_permits_in_one_step_do_not_repeat_the_first_call(rig):
    calls = calling("host:from", concurrency=1)["calls"] + calling("host:to", 0.05, concurrency=1)["calls"]
    ids = rig.add_all(None, [{"calls": calls}] * 6)
    finish(rig, ids)
    assert len(rig.noted("call", *ids)) == 12


@pytest.mark.parametrize("error", ["KeyRejected", "Unavailable"])
def test_a_bad_key_or_an_outage_holds_a_batch_until_it_is_released(rig, error):
    batch, answers = f"batch_{error}", {"always": error}
    jobs = [rig.job(batch=batch) for _ in range(3)]
    ids = [rig.add(job, **calling(f"model:{batch}", 0.3, answers, keys=["k"])) for job in jobs]
    for step in ids:
        rig.reach(step, "held")
    late = rig.add(jobs[0])
    rig.reach(late, "held")
    assert not rig.noted("start", late)
    [pause] = rig.sql("SELECT input FROM steps WHERE kind = 'batch.pause' AND input->>'batch_id' = %s", batch)
    assert pause["input"]["error"]["message"] == f"{error} happened"
    (rig.folder / f"mended-{batch}").touch()
    rig.store.call(steps.release, batch)
    finish(rig, [*ids, late])


def test_a_failing_host_does_not_hold_a_batch(rig):
    call = calling("host:broken", answers={"always": "Unavailable"})
    for step in rig.add_all(rig.job(batch="batch_pages"), [call] * 3, "forgiving"):
        rig.reach(step, "failed")
