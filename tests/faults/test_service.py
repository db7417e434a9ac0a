"""What users see of the engine, on real jobs."""

import threading

import pytest

from tests.support import Stack, eventually
from tests.world import QUESTIONS, Reply


@pytest.fixture(scope="module")
def own_stack(servers, shared_world):
    """Not the shared one, since what it learns from a 429 would slow other tests."""
    with Stack(shared_world.env | {"CITEWELL_WRITE_MODEL": "writer"}, servers=servers) as running:
        yield running


def submit(stack, name):
    reply = stack.http.post("/v1/jobs", json={"topic": QUESTIONS[name].question, "depth": "quick"})
    return f"/v1/jobs/{reply.raise_for_status().json()['id']}"


def test_two_jobs_in_one_worker_have_the_sources_that_each_has_alone(own_stack, world):
    def sources(job):
        assert own_stack.http.get(f"{job}?wait=60").json()["status"] == "completed"
        return {source["url"] for source in own_stack.http.get(f"{job}/sources").json()["data"]}

    together = [sources(job) for job in [submit(own_stack, name) for name in ("fact", "chinese")]]
    assert together == [sources(submit(own_stack, name)) for name in ("fact", "chinese")]
    assert together[0] != together[1]


@pytest.mark.parametrize(("method", "path"), [("POST", "/cancel"), ("DELETE", "")])
def test_cancelling_or_deleting_a_job_hangs_up_on_the_model(own_stack, world, method, path):
    with world.script("model", lambda request: Reply(hang=True) if request.model == "writer" else None):
        job = submit(own_stack, "fact")
        world.wait_for(lambda request: request.model == "writer", timeout=60)
        own_stack.http.request(method, job + path).raise_for_status()
        eventually(lambda: all(call.hung_up for call in world.ledger("model") if call.model == "writer"), 10)


def test_a_job_that_meets_429s_late_waits_says_so_and_finishes(own_stack, world):
    over = threading.Event()

    def refuse(request):
        if request.model == "writer" and not over.is_set():
            return Reply(429, {"error": {"message": "Slow down"}}, {"Retry-After": "1"})
        return None

    def waits():
        events = own_stack.http.get(f"{job}/events", params={"limit": 1000}).json()["data"]
        return [event["data"]["reason"] for event in events if event["type"] == "job.waiting"]

    with world.script("model", refuse):
        job = submit(own_stack, "fact")
        eventually(lambda: "slow down" in (own_stack.http.get(job).json()["progress"]["waiting"] or ""))
        eventually(waits)
        over.set()
        assert own_stack.http.get(f"{job}?wait=60").json()["status"] == "completed"
    assert own_stack.http.get(f"{job}/report").json()["mode"] == "written"
