"""Real jobs under faults."""

import threading
from collections import Counter

from bench import faults
from tests.support import Stack, eventually
from tests.world import QUESTIONS, Reply


def test_after_kill_9_a_job_completes_and_only_the_calls_in_flight_repeat(servers, world):
    gate, held = threading.Event(), []

    def hold_the_writers(request):
        if request.model == "writer" and not gate.is_set():
            held.append(request)
            return Reply(until=gate)
        return None

    env = world.env | {"CITEWELL_LEASE_SECONDS": 2, "CITEWELL_WRITE_MODEL": "writer"}
    with Stack(env, servers=servers) as stack, world.script("model", hold_the_writers):

        def open_steps():
            return stack.store.call(
                lambda tx: tx.value("SELECT count(*) FROM steps WHERE finished_at IS NULL")
            )

        job = stack.http.post("/v1/jobs", json={"topic": QUESTIONS["fact"].question, "depth": "quick"}).json()
        eventually(lambda: held and len(held) == open_steps())
        stack.workers[0].kill()
        gate.set()
        stack.workers[0].start()
        assert stack.http.get(f"/v1/jobs/{job['id']}?wait=60").json()["status"] == "completed"
        assert QUESTIONS["fact"].answered_in(
            stack.http.get(f"/v1/jobs/{job['id']}/report").json()["markdown"]
        )

    asked = [request for request in world.ledger() if request.service != "robots"]
    made = Counter(
        request.prompt if request.service == "model" else request.query or request.url for request in asked
    )
    assert {what: count for what, count in made.items() if count > 1} == {it.prompt: 2 for it in held}


def test_the_fault_suite_in_short():
    checks = faults.run(jobs=8, workers=2, pace=0.3, lease=2, clients=2, most_faults=5)
    assert [check for check in checks if not check.met] == []
