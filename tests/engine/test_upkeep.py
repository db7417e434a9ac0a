import pytest
from prometheus_client.parser import text_string_to_metric_families

from citewell.logs import redact
from citewell.schemas.common import Problem
from citewell.settings import load_settings
from citewell.store import pages, retention, steps
from citewell.store.db import as_json
from citewell.store.queue import Queue
from citewell_worker.engine import sweeper
from tests.engine.rig import new_job
from tests.support import eventually


def column(store, sql):
    return set(store.call(lambda tx: tx.value(f"SELECT ARRAY({sql})")))


def add_page(tx, name, *jobs, age="1 day", cached_for=None):
    pages.add(tx, pages.StoredPage("http://pages.test", name, "Text.", id=name), owner=None)
    tx.execute("UPDATE pages SET fetched_at = now() - %s::interval WHERE id = %s", (age, name))
    for job in jobs:
        tx.execute(
            """INSERT INTO sources (job_id, url, title, site, kind, status, page_id)
               VALUES (%s, '', '', '', 'web', 'read', %s)""",
            (job, name),
        )
    if cached_for:
        sql = "INSERT INTO cache (key, page_id, expires_at) VALUES (%s, %s, now() + %s::interval)"
        tx.execute(sql, (name.encode(), name, cached_for))


def test_jobs_are_kept_until_a_retention_is_set_and_pages_while_anything_refers_to_them(store, env):
    old, running = new_job(store), new_job(store)
    with store.transaction() as tx:
        tx.execute("UPDATE jobs SET finished_at = now() - interval '31 days' WHERE id = %s", (old,))
        add_page(tx, "old", old)
        add_page(tx, "shared", old, running)
        add_page(tx, "cached", cached_for="1 day")
        add_page(tx, "expired", cached_for="-1 day")
        add_page(tx, "just fetched", age="1 second")
        for kind, job in [("of a job", old), ("ended", None), ("open", None)]:
            steps.add(tx, kind, {}, owner="admin", job_id=job)
        tx.execute("UPDATE steps SET finished_at = now() - interval '1 day' WHERE kind <> 'open'")

    retention.clean(store, load_settings(env))
    assert column(store, "SELECT id FROM pages") == {"old", "shared", "cached", "just fetched"}
    assert column(store, "SELECT kind FROM steps") == {"of a job", "open"}

    retention.clean(store, load_settings(env | {"CITEWELL_RETENTION_DAYS": "30"}))
    assert column(store, "SELECT id FROM jobs") == {running}
    assert column(store, "SELECT id FROM pages") == {"shared", "cached", "just fetched"}
    assert column(store, "SELECT kind FROM steps") == {"open"}


def test_a_backlog_is_not_sent_twice_but_a_lost_message_is(store):
    lost, *queued = [store.call(steps.add, "plain", {}, owner="admin") for _ in range(4)]
    store.call(lambda tx: tx.execute("UPDATE steps SET changed_at = now() - interval '1 hour'"))
    store.queue.redis.rpop("hi")
    sweeper.resend_lost(store)
    assert (store.queue.queued("hi"), store.queue.redis.llen("hi")) == ({lost, *queued}, 4)


def test_a_running_job_with_no_step_left_fails(store):
    stalled, busy = new_job(store), new_job(store)
    store.call(steps.add, "plain", {}, owner="admin", job_id=busy)
    store.call(lambda tx: tx.execute("UPDATE jobs SET created_at = now() - interval '1 hour'"))
    store.call(sweeper.end_stalled)
    assert column(store, "SELECT id FROM jobs WHERE status = 'failed'") == {stalled}


@pytest.mark.parametrize(
    ("url", "broker"),
    [
        ("redis://:p%40ss@cache:6380/2", "redis://:p%40ss@cache:6380/2"),
        ("rediss://cache/0", "rediss://cache/0?ssl_cert_reqs=required"),
        ("unix:///run/redis.sock?db=3", "redis+socket:///run/redis.sock?virtual_host=3"),
    ],
)
def test_celery_is_given_the_same_redis(url, broker):
    assert Queue(url).broker_url == broker


@pytest.mark.parametrize("wrap", [dict, as_json])
@pytest.mark.parametrize(("text", "stored"), [("a\0b", "ab"), ("a\ud800b", "a?b"), ("\\u0000", "\\u0000")])
def test_json_parameters_take_models_and_any_text(store, wrap, text, stored):
    value = wrap({"text": text, "model": Problem(code="a", message="b")})
    read = store.call(lambda tx: tx.value("SELECT %s", (value,)))
    assert read == {"text": stored, "model": {"code": "a", "message": "b"}}


def test_credentials_in_addresses_and_headers_are_redacted():
    text = "postgresql://app:hunter2@db/x http://s/search?q=tide&api_key=abc&n=1 Bearer abcdefgh123"
    assert redact(text) == "postgresql://app:***@db/x http://s/search?q=tide&api_key=***&n=1 Bearer ***"


def test_metrics_need_a_key_and_count_the_fleets_work(stack):
    assert stack.http.get("/metrics", headers={"Authorization": "Bearer wrong"}).status_code == 401

    def read():
        families = text_string_to_metric_families(stack.http.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def searches():
        calls = [sample for sample in read() if sample.name == "citewell_provider_calls_total"]
        return sum(sample.value for sample in calls if "searxng" in sample.labels["service"])

    before = searches()
    stack.http.post("/v1/tools/search", json={"query": "ferry metrics", "fresh": True}).raise_for_status()
    assert searches() == before + 1
    eventually(lambda: {sample.name: sample.value for sample in read()}["citewell_workers"] == 1)
