"""Any order of claims, endings, lost leases, holds and cancellations leaves a step in a sound state."""

import random

import pytest

from citewell.errors import Unavailable
from citewell.store import steps
from citewell.store.usage import Call
from citewell_worker.engine import transitions
from citewell_worker.engine.transitions import Ending
from tests.engine.rig import new_job

ENDINGS = [
    Ending("done"),
    Ending("failed", Unavailable("Down.")),
    *[Ending("ready"), Ending("delayed", Unavailable("Down."), counts=True)] * 3,
]


def test_only_the_current_attempt_moves_a_step_and_an_ended_step_stays_ended(store):
    ends = set()
    for seed in range(25):
        chance, batch = random.Random(seed), f"batch_{seed}"
        job = new_job(store, batch=batch)
        step = store.call(steps.add, "plain", {}, owner="admin", job_id=job)
        state, held, claims, failures = "ready", False, [], 0
        for _ in range(30):
            action = chance.choices(
                ["claim", "end", "sweep", "hold", "release", "cancel"], [8, 8, 3, 1, 2, 0.3]
            )[0]
            with store.transaction() as tx:
                if action == "claim":
                    claim = transitions.claim(tx, step, "gone")
                    assert bool(claim) == (state == "ready" and not held)
                    claims += [claim] if claim else []
                    state = ("held" if held else "running") if state == "ready" else state
                elif action == "end" and claims:
                    claim, ending = chance.choice(claims[-2:]), chance.choice(ENDINGS)
                    current = state == "running" and claim is claims[-1]
                    assert transitions.end(tx, claim, ending, []) == current
                    state, failures = (
                        (ending.state, failures + ending.counts) if current else (state, failures)
                    )
                elif action == "sweep":
                    tx.execute(
                        "UPDATE steps SET changed_at = now() - interval '1 minute' WHERE id = %s", (step,)
                    )
                    transitions.expire_leases(tx, 0)
                    transitions.wake_delayed(tx)
                    state = "ready" if state in ("running", "delayed") else state
                elif action == "hold":
                    assert steps.hold(tx, batch) != held
                    state, held = "held" if state == "ready" and not held else state, True
                elif action == "release":
                    steps.release(tx, batch)
                    state, held = "ready" if state == "held" else state, False
                elif action == "cancel":
                    steps.cancel(tx, job)
                    state = state if state in ("done", "failed") else "cancelled"
                [view] = steps.of_job(tx, job)
            assert (view.state, view.attempts, view.failures) == (state, len(claims), failures), seed
            assert bool(view.finished_at) == (state in ("done", "failed", "cancelled"))
        ends.add(state)
    assert ends > {"done", "failed", "cancelled"}


@pytest.mark.parametrize("lease_lost", [False, True])
def test_a_call_is_counted_once_when_its_lease_or_its_commits_answer_is_lost(store, lease_lost):
    job = new_job(store)
    claim = store.call(transitions.claim, store.call(steps.add, "plain", {}, owner="admin", job_id=job), "me")
    if lease_lost:
        store.call(transitions.hand_back, claim.step.id, claim.attempt)
    for _ in range(1 if lease_lost else 2):
        store.call(transitions.end, claim, Ending("done"), [Call("write", "small", "write:1", 100, 10, None)])
    assert store.call(lambda tx: tx.value("SELECT usage FROM jobs"))["calls"] == 1
