import asyncio
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from citewell import AsyncClient, Client, errors
from citewell.client import JobFailed, Unreachable
from citewell.client.batches import BatchOptions
from citewell.client.options import Options
from citewell.schemas import batches
from citewell.schemas.options import JobOptions
from tests.support import no_search
from tests.world import QUESTIONS, Reply

FACT = QUESTIONS["fact"]


def test_importing_it_loads_no_server_code():
    script = "import sys; from citewell import Client, AsyncClient; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    server = ("citewell_", "citewell.store", "psycopg", "redis", "celery", "fastapi", "sqlalchemy", "openai")
    assert "citewell.client" in loaded
    assert not [name for name in loaded if name.startswith(server)]


def test_both_clients_and_the_options_stay_in_step():
    public = [name for name, _ in inspect.getmembers(AsyncClient, callable) if not name.startswith("_")]
    assert [name for name in public if not hasattr(Client, name)] == []
    assert set(BatchOptions.__annotations__) | {"dry_run"} == set(batches.BatchOptions.model_fields)
    assert set(Options.__annotations__) == set(JobOptions.model_fields)


def test_research_in_one_call_gives_citations_that_open(stack, world):
    report = stack.client.research(FACT.question, depth="quick")
    citations = [citation for claim in report.claims for citation in claim.citations]
    assert FACT.answered_in(report.markdown)
    assert citations
    for citation in citations:
        assert stack.client.page(citation.page_id).text[citation.start : citation.end] == citation.quote


def test_the_async_client_watches_and_lists(stack, world):
    async def use():
        async with AsyncClient(f"{stack.url}/v1/", stack.key) as client:
            job = await client.submit(f"{FACT.question}\u2028Briefly.", depth="quick")
            events = [event async for event in client.watch(job.id)]
            assert [event.seq for event in events] == list(range(1, len(events) + 1))
            assert (events[0].data["topic"], events[-1].type) == (job.topic, "job.ended")
            assert [event async for event in client.watch(job.id, after=events[-2].seq)] == events[-1:]
            assert [event async for event in client.watch(job.id, after=events[-1].seq)] == []
            for listing in (client.sources, client.findings, client.steps):
                assert [item async for item in listing(job.id)]
            assert (await client.sections(job.id)).sections
            assert (await client.export(job.id, "md")).decode() == (await client.report(job.id)).markdown

    asyncio.run(use())


def test_failures_are_typed(stack, world):
    client = stack.client
    with pytest.raises(errors.Invalid, match="wrods"):
        client.submit("a topic", wrods=100)
    with pytest.raises(errors.NotFound):
        client.job("../keys?")
    with Client(stack.url, "wrong") as stranger, pytest.raises(errors.Unauthorized):
        stranger.job("job_1")
    with Client(no_search()["SEARXNG_URL"], "key") as lost, pytest.raises(Unreachable):
        lost.job("job_1")
    with world.script("search", lambda _: Reply(body={"results": []})), pytest.raises(JobFailed) as failure:
        client.research("Who tunes the Orlop bell?", depth="quick", fresh=True)
    assert (failure.value.code, failure.value.job.status) == ("no_evidence", "failed")


def test_a_wait_that_times_out_leaves_the_job_running(stack, world):
    with world.script("model", lambda _: Reply(hang=True)):
        job = stack.client.submit(FACT.question)
        with pytest.raises(errors.TimedOut, match=job.id):
            stack.client.wait(job.id, timeout=0.1)
        assert not stack.client.job(job.id).status.ended
        assert stack.client.cancel(job.id).status == "cancelled"


def test_the_local_admin_key_never_goes_to_another_machine(tmp_path, monkeypatch):
    (tmp_path / "admin.key").write_text("local\n")
    monkeypatch.setenv("CITEWELL_HOME", str(tmp_path))
    assert AsyncClient("http://localhost:8000").key == "local"
    with pytest.raises(errors.Unauthorized, match="CITEWELL_API_KEY"):
        AsyncClient("https://research.example.com")


def test_watching_and_waiting_ride_out_a_killed_api(stack, world):
    gate = threading.Event()
    with world.script("model", lambda _: Reply(until=gate)), ThreadPoolExecutor() as threads:
        job = stack.client.submit(FACT.question, depth="quick")
        watching = stack.client.watch(job.id)
        events = [next(watching)]
        waiting = threads.submit(stack.client.wait, job.id, timeout=90)
        stack.api.kill()
        gate.set()
        stack.api.start()
        events += watching
        assert waiting.result().status == "completed"
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert events[-1].type == "job.ended"


def test_a_collection_takes_more_files_than_one_request_or_page_holds(stack, tmp_path):
    client = stack.client
    for number in range(201):
        (tmp_path / f"{number}.md").write_text(
            f"Shelf {number} holds the {'quince' if number == 7 else 'plum'} jam."
        )
    client.create_collection("pantry 食品")
    uploaded = client.upload(tmp_path, collection="pantry 食品")
    assert sorted(one.id for one in client.documents(collection="pantry 食品")) == sorted(
        one.id for one in uploaded
    )
    quince = next(one for one in uploaded if one.name.endswith("/7.md"))
    assert client.document(quince.id, wait=True).status == "ready"
    assert [match.name for match in client.search_collection("pantry 食品", "quince")] == [quince.name]
    client.delete_collection("pantry 食品")
    assert "pantry 食品" not in [collection.name for collection in client.collections()]


def test_a_batch_is_steered(stack, world):
    client = stack.client
    with world.script("model", lambda _: Reply(hang=True)):
        batch = client.submit_batch([FACT.question], depth="quick", name="steered")
        assert client.pause_batch(batch.id).status == client.wait_batch(batch.id).status == "paused"
        assert client.resume_batch(batch.id, budget={"tokens": 10**9}).budget.tokens == 10**9
        assert client.cancel_batch(batch.id).status == "cancelled"
    client.retry_batch(batch.id, statuses=["cancelled"])
    assert list(client.watch_batch(batch.id))[-1].data["counts"]["completed"] == 1
    assert batch.id in [listed.id for listed in client.batches()]
    client.delete_batch(batch.id)
    with pytest.raises(errors.NotFound):
        client.batch(batch.id)


def test_sharing_checks_and_the_webhook_secret(stack, world):
    client = stack.client
    job = client.wait(client.submit(FACT.question, depth="quick").id)
    link = client.share(job.id)
    assert stack.http.get(link).status_code == 200
    client.unshare(job.id)
    assert stack.http.get(link).status_code == 404
    assert "search:searxng" in client.check_targets()
    assert client.check("search:searxng").ok
    assert client.webhook_secret().startswith("whsec_")
