"""A failure has a cause that a person can act on, and costs as little of the job as it can."""

import threading

import pytest

from tests.research.jobs import Jobs, answering, calls, plan
from tests.support import Stack
from tests.world import QUESTIONS, Reply

FACT = QUESTIONS["fact"].question
FILTERED = Reply(400, {"error": {"code": "content_filter", "message": "filtered"}})


def test_no_results_is_no_report(jobs, world):
    with world.script("search", lambda request: Reply(body={"results": [], "unresponsive_engines": []})):
        job = jobs.run(FACT)
    assert (job["status"], job["error"]["code"]) == ("failed", "no_evidence")
    assert all(call.query in job["error"]["message"] for call in world.ledger("search"))
    assert calls(world, "section", "answer") == []


def test_a_failed_search_is_not_an_empty_one_and_can_be_retried(jobs, world):
    with world.script("search", lambda request: Reply(403)):
        job = jobs.run(FACT)
    assert job["status"] == "failed" and "json" in job["error"]["message"].lower()
    jobs.act(job, "retry")
    job = jobs.wait(job)
    assert job["status"] == "completed" and "312 megawatts" in jobs.report(job)["markdown"]
    assert len(calls(world, "plan")) == 1


def test_one_sections_failure_is_a_named_gap_which_a_retry_fills(jobs, world):
    outline = plan(("Power", "Varnholm barrage power"), ("Ferry", "Varnholm ferry first sailing"))
    refusing = world.script("search", lambda request: Reply(400) if "ferry" in request.query else None)
    with answering(world, plan=outline), refusing:
        job = jobs.run(FACT)
    assert job["status"] == "partial"
    assert jobs.report(job)["gaps"][0].startswith("Ferry: could not be researched")
    world.clear()
    jobs.act(job, "retry")
    assert jobs.wait(job)["status"] == "completed" and jobs.report(job)["gaps"] == []
    assert [call.query for call in world.ledger("search")] == ["Varnholm ferry first sailing"]
    assert ["Your section: Ferry" in call.prompt for call in calls(world, "section")] == [True]


def test_a_model_that_fails_for_good_leaves_a_digest(servers, world):
    with Stack(world.env, servers=servers) as stack:
        jobs = Jobs(stack.http)
        with world.script("model", lambda request: Reply(401, {"error": {"message": "Incorrect API key"}})):
            job = jobs.run(FACT, depth="standard")
        assert (job["status"], job["error"]["code"]) == ("partial", "bad_key")
        assert jobs.report(job)["mode"] == "digest" and len(world.ledger("model")) == 1
        jobs.act(job, "retry")
        job = jobs.wait(job)
        assert (job["status"], jobs.report(job)["mode"]) == ("completed", "written")


def test_nonsense_in_every_reply_still_ends_in_exact_passages(jobs, world):
    with world.script("model", lambda request: Reply(text="Purple monkeys built 77 dishwashers [1]. " * 200)):
        report = jobs.report(jobs.run(FACT, depth="standard"))
    assert report["mode"] == "digest" and "312 megawatts" in report["markdown"]
    assert "monkeys" not in report["markdown"] and len(report["removed"]) == 1


def test_a_filtered_page_is_left_out_not_the_job(jobs, world):
    with world.script("model", lambda request: FILTERED if "312 megawatts" in request.prompt else None):
        job = jobs.run(FACT)
    assert (job["status"], jobs.report(job)["mode"]) == ("completed", "written")
    assert any("content filter" in (source["reason"] or "") for source in jobs.list(job, "sources"))


def test_every_prompt_fits_a_small_context(servers, world):
    world.configure(context_tokens=4096)
    with Stack(world.env | {"CITEWELL_CONTEXT_TOKENS": "4096"}, servers=servers) as stack:
        jobs = Jobs(stack.http)
        history = [{"role": "user", "content": "Tell me of Varnholm. " * 500}] * 6
        job = jobs.run(
            "Varnholm barrage, ferry and every battery price. " * 150, depth="deep", history=history
        )
        assert (job["status"], jobs.report(job)["mode"]) == ("completed", "written")
    assert {call.status for call in world.ledger("model")} == {200}


@pytest.mark.parametrize("budget", [500, 6000, 15_000])
def test_a_token_budget_is_never_overshot(jobs, world, budget):
    job = jobs.run(FACT, depth="deep", max_tokens=budget)
    assert sum(call.tokens for call in world.ledger("model")) <= budget
    assert (job["status"], job["error"]["code"]) == ("partial", "over_budget")
    assert "312 megawatts" in jobs.report(job)["markdown"]


def test_a_page_budget_is_never_overshot(jobs, world):
    job = jobs.run("Varnholm barrage, ferry and batteries", depth="deep", max_pages=3)
    assert [source["status"] for source in jobs.list(job, "sources")].count("read") == 3


def test_a_time_budget_ends_with_passages_when_the_writer_is_slow(jobs, world):
    never = Reply(until=threading.Event())
    with answering(world, section=never, answer=never):
        job = jobs.run(FACT, max_seconds=5)
    assert (job["status"], job["error"]["code"]) == ("partial", "over_budget")
    assert jobs.report(job)["mode"] == "digest"


def test_an_address_that_cannot_be_read_is_named(jobs, world):
    missing = world.add_page("/gone", "", status=404)
    job = jobs.run(FACT, urls=[missing, world.url_of("barrage")], web=False)
    assert job["status"] == "partial" and missing in job["error"]["message"]
    assert [source["url"] for source in jobs.report(job)["sources"]] == [world.url_of("barrage")]
