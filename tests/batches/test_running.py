"""Batches on the real stack."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.sync.client import connect

from citewell.settings import load_settings
from citewell.store import batch_control, batches, jobs, retention
from tests.batches import stored
from tests.batches.helpers import NOTHING, SMALL, TOPICS, Api, counts, finding_nothing
from tests.support import Stack, eventually
from tests.world import QUESTIONS, Reply


def spent(world):
    return sum(call.tokens for call in world.ledger("model"))


@pytest.fixture(scope="module")
def narrow(servers, shared_world):
    """Three jobs at a time, at a dollar a million tokens."""
    env = {"CITEWELL_BATCH_WINDOW": "3", "CITEWELL_INPUT_PRICE": "1", "CITEWELL_OUTPUT_PRICE": "1"}
    with Stack(shared_world.env | env, servers=servers) as stack:
        yield stack


@pytest.fixture
def slow(narrow, world):
    with Api(narrow) as made:
        yield made


def test_a_batch_runs_to_its_end_and_one_failure_stops_nothing(api, stack, world):
    path = api.start([TOPICS[0], NOTHING, TOPICS[1]], metadata={"team": "a"})
    url = f"{stack.url.replace('http', 'ws')}{path}/ws"
    with connect(url, additional_headers={"Authorization": f"Bearer {api.key}"}, proxy=None) as socket:
        events = [json.loads(message) for message in socket]

    batch = api.ok("GET", path)
    assert (batch["status"], counts(batch)) == ("completed", {"completed": 2, "failed": 1})
    assert batch["usage"]["input_tokens"] + batch["usage"]["output_tokens"] == spent(world)
    assert [event["seq"] for event in events] == list(range(1, 7))
    assert [event["type"].removeprefix("batch.") for event in events] == [
        *("created", "started", "progress", "progress", "progress", "ended")
    ]
    assert events[-1]["data"]["counts"] == batch["counts"]
    streamed = api.get(f"{path}/events?after=4", headers={"Accept": "text/event-stream"}).text
    assert [json.loads(line[5:]) for line in streamed.splitlines() if line.startswith("data:")] == events[4:]

    first, second, third = api.listed(f"{path}/jobs")
    assert [job["position"] for job in (first, second, third)] == [1, 2, 3]
    assert (first["input"], first["metadata"]) == ({"topic": TOPICS[0]}, {"team": "a"})
    assert first["answer"] and second["error"]["message"]
    assert QUESTIONS["fact"].answered_in(api.ok("GET", f"/v1/jobs/{first['id']}/report")["markdown"])
    assert [job["id"] for job in api.listed(f"{path}/jobs", status="failed")] == [second["id"]]
    assert api.ok("GET", f"{path}/jobs?limit=1&after=1")["next"] == "2"

    preview = api.ok("POST", "/v1/batches", json={"topics": TOPICS, "dry_run": True} | SMALL)
    mean = sum(job["usage"]["input_tokens"] + job["usage"]["output_tokens"] for job in (first, third)) / 2
    assert preview["estimate"]["basis"] == "history"
    assert preview["estimate"]["tokens"] == 4 * round(mean)


def test_a_dry_run_starts_nothing(slow, world):
    rows = [
        {"firm": "Acme", "land": "Chile"},
        {"firm": "", "land": "Peru"},
        {"firm": "ACME", "land": "Chile"},
    ]
    reply = slow.post("/v1/batches", json={"topics": rows, "template": "{firm} in {land}", "dry_run": True})
    preview = reply.json()
    assert reply.status_code == 200
    assert (preview["topics"], preview["duplicates"]) == (["Acme in Chile", "ACME in Chile"], 1)
    assert preview["skipped"] == [{"row": 2, "reason": 'Its "firm" is empty.'}]
    assert preview["estimate"] == {"tokens": 90_000, "cost": 0.09, "basis": "typical"}
    assert slow.listed("/v1/batches") == slow.listed("/v1/jobs") == world.ledger() == []


def test_jobs_wait_outside_the_window_with_their_clocks_stopped(slow, world):
    gate = threading.Event()
    with world.script("model", lambda call: Reply(until=gate)):
        path = slow.start([TOPICS[0]] * 5)
        eventually(lambda: counts(slow.ok("GET", path)) == {"queued": 2, "running": 3})
        waiting = slow.listed(f"{path}/jobs", status="queued")
        assert [(job["position"], job["started_at"]) for job in waiting] == [(4, None), (5, None)]
        assert slow.listed(f"/v1/jobs/{waiting[0]['id']}/steps") == []
        slow.ok("POST", f"/v1/jobs/{waiting[1]['id']}/cancel")
        gate.set()
        assert counts(slow.settled(path)) == {"completed": 4, "cancelled": 1}
    *earlier, fourth, _ = slow.listed(f"{path}/jobs")
    assert fourth["started_at"] > min(job["finished_at"] for job in earlier)
    progress = [event["data"] for event in slow.listed(f"{path}/events") if event["type"] == "batch.progress"]
    assert progress[-2]["seconds_left"] is not None and progress[-1]["seconds_left"] == 0


def open_steps(stack, path):
    sql = "SELECT ARRAY(SELECT DISTINCT state FROM steps WHERE batch_id = %s AND finished_at IS NULL)"
    return stack.store.call(lambda tx: tx.value(sql, (path.rpartition("/")[2],)))


def test_pause_resume_cancel_retry_and_delete(slow, narrow, world):
    gate = threading.Event()
    with world.script("model", lambda call: Reply(until=gate)):
        path = slow.start([TOPICS[0]] * 4)
        world.wait_for(lambda call: call.service == "model", timeout=30)
        assert slow.ok("POST", f"{path}/pause")["status"] == "paused"
        gate.set()
        eventually(lambda: open_steps(narrow, path) == ["held"])
    assert counts(slow.ok("GET", path)) == {"queued": 1, "running": 3}

    world.clear()
    with world.script("model", lambda call: Reply(hang=True)):
        assert slow.ok("POST", f"{path}/resume")["status"] == "running"
        world.wait_for(lambda call: call.service == "model", timeout=30)
        cancelled = slow.ok("POST", f"{path}/cancel")
    assert (cancelled["status"], counts(cancelled)) == ("cancelled", {"cancelled": 4})
    assert {job["status"] for job in slow.listed(f"{path}/jobs")} == {"cancelled"}
    assert [slow.post(f"{path}/{action}").status_code for action in ("pause", "resume", "retry")] == [409] * 3

    slow.ok("POST", f"{path}/retry", json={"statuses": ["cancelled"]})
    assert counts(slow.settled(path)) == {"completed": 4}

    assert slow.delete(path).status_code == 204
    assert slow.get(path).status_code == 404
    assert slow.listed("/v1/jobs") == []


def test_retry_runs_only_what_failed(api, world):
    with finding_nothing(world, "vvkj"):
        path = api.start([TOPICS[0], "What is the vvkj?"], fresh=True)
        assert counts(api.settled(path)) == {"completed": 1, "failed": 1}
    before = api.listed(f"{path}/jobs")[0]
    text = "<p>The vvkj is a small bell that the harbour master rings when the fog comes in.</p>" * 5
    world.add_page("/bell", text, title="The vvkj")
    assert counts(api.ok("POST", f"{path}/retry")) == {"completed": 1, "queued": 1}
    assert counts(api.settled(path)) == {"completed": 2}
    assert api.listed(f"{path}/jobs")[0] == before


@pytest.mark.parametrize(
    ("status", "said", "code"),
    [(401, "invalid_api_key", "bad_key"), (429, "insufficient_quota", "out_of_credit")],
)
def test_what_would_fail_every_topic_pauses_the_batch(slow, world, status, said, code):
    with world.script("model", lambda call: Reply(status, {"error": {"code": said, "message": said}})):
        path = slow.start([TOPICS[0]] * 4)
        batch = slow.settled(path)
    assert (batch["status"], batch["error"]["code"]) == ("paused", code)
    assert counts(batch) == {"queued": 1, "running": 3}
    assert slow.ok("POST", f"{path}/resume")["error"] is None
    assert counts(slow.settled(path)) == {"completed": 4}


def test_an_outage_pauses_the_batch(slow, world):
    with world.script("search", lambda call: Reply(503)):
        path = slow.start(TOPICS, fresh=True)
        batch = slow.settled(path)
    assert (batch["error"]["code"], counts(batch)) == ("unavailable", {"queued": 1, "running": 3})
    slow.ok("POST", f"{path}/resume")
    assert counts(slow.settled(path)) == {"completed": 4}


def test_a_pause_is_no_part_of_a_jobs_time(slow, narrow, world):
    def alarm(tx):
        sql = "SELECT min(run_after) FROM steps WHERE kind = 'research.alarm' AND owner = %s"
        return tx.value(sql, (slow.owner,))

    with world.script("model", lambda call: Reply(hang=True)):
        path = slow.start(TOPICS[:1], max_seconds=600)
        before = eventually(lambda: narrow.store.call(alarm))
        slow.ok("POST", f"{path}/pause")
        narrow.store.call(
            lambda tx: tx.execute(
                """WITH moved AS (UPDATE batches SET paused_at = paused_at - interval '1 h' WHERE owner = %s)
                   UPDATE steps SET created_at = created_at - interval '1 h' WHERE owner = %s""",
                (slow.owner, slow.owner),
            )
        )
        slow.ok("POST", f"{path}/resume")
        assert (narrow.store.call(alarm) - before).total_seconds() >= 3600
        slow.ok("POST", f"{path}/cancel")


def test_a_batch_that_cannot_advance_says_so(api, stack):
    with stack.store.transaction() as tx:
        batch_id = stored.paused(tx, api.owner, ["a"], budget={"tokens": 9})
        tx.execute("""UPDATE batches SET options = '{"words": "many"}' WHERE id = %s""", (batch_id,))
    api.ok("POST", f"/v1/batches/{batch_id}/resume")
    assert api.settled(f"/v1/batches/{batch_id}")["error"]["code"] == "internal"


def test_old_batches_are_deleted(store, env):
    with store.transaction() as tx:
        old, _, _ = (stored.paused(tx, "admin", ["a", "b"]) for _ in range(3))
        for batch in batches.listing(tx, "admin").data[1:]:
            batch_control.cancel(tx, "admin", batch.id)
        tx.execute("UPDATE batches SET finished_at = now() - interval '3 days' WHERE id = %s", (old,))
    retention.clean(store, load_settings(env | {"CITEWELL_RETENTION_DAYS": "2"}))
    assert [batch.status for batch in store.call(batches.listing, "admin").data] == ["paused", "cancelled"]
    assert len(store.call(jobs.listing, "admin").data) == 4


@pytest.mark.parametrize(("measure", "unit"), [("tokens", 1), ("cost", 1e-6)])
def test_parallel_jobs_never_pass_the_budget(slow, world, measure, unit):
    slow.settled(slow.start([TOPICS[0]]))
    each, limit = spent(world), 32_000
    total = limit // each + 3
    world.clear()
    path = slow.start([TOPICS[0]] * total, budget={measure: limit * unit})
    batch = slow.settled(path)
    assert (batch["status"], batch["error"]["code"]) == ("paused", "over_budget")
    assert limit - 5 * each < spent(world) <= limit
    assert max(event["data"]["counts"]["running"] for event in slow.listed(f"{path}/events")) > 1
    assert counts(batch).keys() == {"completed", "queued"}

    slow.ok("POST", f"{path}/resume", json={"budget": {measure: 4 * limit * unit}})
    batch = slow.settled(path)
    assert counts(batch) == {"completed": total}
    assert batch["usage"]["cost"] == pytest.approx(spent(world) / 1e6)


def test_a_job_that_its_share_cut_short_is_retried_with_a_new_one(slow, world):
    path = slow.start([TOPICS[0]], budget={"tokens": 900})
    assert counts(slow.settled(path)) == {"partial": 1}
    assert spent(world) <= 900
    slow.ok("POST", f"{path}/retry", json={"budget": {"tokens": 50_000}})
    assert counts(slow.settled(path)) == {"completed": 1}


def test_a_budget_in_dollars_needs_a_price(api, world):
    batch = api.settled(api.start(TOPICS, budget={"cost": 5}))
    assert (batch["error"]["code"], counts(batch), world.ledger()) == ("no_price", {"queued": 4}, [])


def test_repeats_of_a_request_make_one_batch(api):
    def post(topic):
        return api.post("/v1/batches", json={"topics": [topic]} | SMALL, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(4) as threads:
        (batch_id,) = {reply.json()["id"] for reply in threads.map(post, [NOTHING] * 4)}
    assert post("Another").json()["error"]["code"] == "key_reused"
    assert [batch["id"] for batch in api.listed("/v1/batches")] == [batch_id]
    api.settled(f"/v1/batches/{batch_id}")


def test_a_batch_is_its_owners_alone_and_counts_against_the_quota(api, stack):
    path = api.start([NOTHING])
    with Api(stack, jobs_per_day=3) as other:
        for part in ("", "/jobs", "/events", "/export"):
            assert other.get(path + part).status_code == 404
        for action in ("pause", "resume", "cancel", "retry"):
            assert other.post(f"{path}/{action}").status_code == 404
        assert other.delete(path).status_code == 404
        assert other.post("/v1/batches", json={"topics": TOPICS}).json()["error"]["code"] == "over_quota"
        assert other.listed("/v1/batches") == []
    api.settled(path)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({}, 422, "either `topics` or `text`"),
        ({"topics": []}, 422, "no topics"),
        ({"topics": [" ", None]}, 422, "no topics"),
        ({"topics": ["a"] * 10_001}, 413, "10,000 topics"),
        ({"topics": ["a"], "confirm": True}, 422, "unattended"),
        ({"topics": ["a"], "providers": ["nobody"]}, 422, "nobody"),
        ({"topics": ["a"], "collections": ["none"]}, 422, "none"),
        ({"topics": ["a"], "budget": {"token": 5}}, 422, "budget.token"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(api, body, status, words):
    reply = api.post("/v1/batches", json=body)
    assert (reply.status_code, words in reply.json()["error"]["message"]) == (status, True), reply.text


def test_an_upload_can_be_looked_at_before_a_column_is_chosen(api):
    file = {"file": ("list.csv", "公司;国家\n华为技术有限公司;德国\n小米科技;印度\n".encode("gbk"))}
    assert api.post("/v1/batches/upload", files=file).json()["error"]["code"] == "choose_column"
    assert api.ok("POST", "/v1/batches/columns", files=file)["columns"] == ["公司", "国家"]
    form = {"template": "{公司}在{国家}", "column": "", "options": '{"dry_run": true, "depth": "deep"}'}
    preview = api.ok("POST", "/v1/batches/upload", files=file, data=form)
    assert preview["topics"] == ["华为技术有限公司在德国", "小米科技在印度"]
    assert preview["estimate"]["tokens"] == 240_000
    assert api.post("/v1/batches/upload", files=file, data={"options": "[]"}).status_code == 422
