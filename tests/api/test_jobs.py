from concurrent.futures import ThreadPoolExecutor

import pytest

from citewell.schemas.common import Problem
from citewell.schemas.jobs import Status
from citewell.store import jobs, lifecycle
from tests.api.helpers import TEXT, URL, complete, refusal, set_status, submit


def kinds(http, job_id):
    return [step["kind"] for step in http.get(f"/v1/jobs/{job_id}/steps").json()["data"]]


def test_a_submitted_job_is_queued(user):
    job_id = submit(user, "  Why?  ", depth="quick", metadata={"team": "a"})
    job = user.get(f"/v1/jobs/{job_id}").json()
    assert (job["topic"], job["depth"], job["status"], job["metadata"]) == (
        "Why?",
        "quick",
        "queued",
        {"team": "a"},
    )
    assert kinds(user, job_id) == ["research.start"]
    assert "queued" in refusal(user.get(f"/v1/jobs/{job_id}/report"), 409)


def test_simultaneous_repeats_make_one_job(user, new_user):
    def post(http, topic):
        return http.post("/v1/jobs", json={"topic": topic}, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(8) as threads:
        ids = set(threads.map(lambda _: post(user, "A").json()["id"], range(8)))
    assert len(ids) == len(user.get("/v1/jobs").json()["data"]) == 1
    assert "Idempotency-Key" in refusal(post(user, "B"), 409)
    assert post(new_user(), "A").json()["id"] not in ids


def test_lists_page_and_filter(user):
    ids = [submit(user, topic) for topic in ("100% Ferry", "ferry times", "渡轮")]
    user.post(f"/v1/jobs/{ids[1]}/cancel")

    def listed(**params):
        part = user.get("/v1/jobs", params=params).json()
        return [job["id"] for job in part["data"]], part["next"]

    assert listed(limit=2) == ([ids[2], ids[1]], ids[1])
    assert listed(limit=1, after=ids[1]) == ([ids[0]], None)
    assert listed(search="FERRY")[0] == [ids[1], ids[0]]
    assert listed(search="%")[0] == [ids[0]]
    assert listed(status="cancelled")[0] == [ids[1]]
    assert listed(batched=True)[0] == []


def test_a_long_poll_returns_when_the_job_ends(user):
    job_id = submit(user)
    assert user.get(f"/v1/jobs/{job_id}?wait=0.05").json()["status"] == "queued"
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(user.get, f"/v1/jobs/{job_id}?wait=600")
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        user.post(f"/v1/jobs/{job_id}/cancel")
        assert waiting.result(4).json()["status"] == "cancelled"


def test_actions_need_the_right_status(api, user):
    job_id = submit(user)
    path = f"/v1/jobs/{job_id}"
    for action in ("approve", "finish", "retry"):
        assert "queued" in refusal(user.post(f"{path}/{action}"), 409)
    set_status(api, job_id, "awaiting_approval")
    assert user.post(f"{path}/approve").json()["status"] == "running"
    assert user.post(f"{path}/finish").status_code == 200
    api.store.call(
        lifecycle.end, job_id, Status.FAILED, Problem(code="no_evidence", message="Nothing found.")
    )
    assert "Nothing found." in refusal(user.get(f"{path}/report"), 409)
    assert user.post(f"{path}/cancel").json()["status"] == "failed"
    job = user.post(f"{path}/retry").json()
    assert (job["status"], job["error"], job["finished_at"]) == ("queued", None, None)
    assert kinds(user, job_id) == [f"research.{kind}" for kind in ("start", "approve", "finish", "retry")]


def test_a_follow_up_inherits_what_it_does_not_give(api, user, new_user):
    parent = submit(user, web=False, urls=[URL], exclude_sources=["https://a.example"])
    assert "parent" in refusal(user.post("/v1/jobs", json={"topic": "More", "parent": parent}), 409)
    complete(api, parent)
    options = api.store.call(jobs.options_of, user.owner, submit(user, parent=parent, exclude_sources=[]))
    assert (options.web, options.exclude_sources) == (False, [])
    assert "parent" in refusal(new_user().post("/v1/jobs", json={"topic": "More", "parent": parent}), 422)


def test_results(api, user):
    job_id = submit(user, "=电池/<b>")
    page_id = complete(api, job_id)
    path = f"/v1/jobs/{job_id}"
    citation = user.get(f"{path}/report").json()["claims"][0]["citations"][0]
    assert (
        user.get(f"/v1/pages/{page_id}").json()["text"][citation["start"] : citation["end"]]
        == citation["quote"]
    )
    assert [finding["text"] for finding in user.get(f"{path}/findings").json()["data"]] == ["Cells age"]
    assert [source["url"] for source in user.get(f"{path}/sources").json()["data"]] == [URL]

    markdown = user.get(f"{path}/report?format=md")
    assert URL in markdown.text
    assert markdown.headers["content-disposition"].endswith(".md")

    research = user.get(f"{path}/report?format=sections&raw_content=true").json()
    assert research["initial_queries"] == [{"query": "cells"}]
    result = {"title": "Cells", "url": URL, "content": "Cells age", "raw_content": TEXT, "score": 0.5}
    assert research["sections"] == [
        {
            "title": "Heat",
            "description": "Does heat matter?",
            "search_queries": [{"query": "heat"}],
            "search_responses": [{"query": "heat", "results": [result]}],
        }
    ]
    assert "kept hot" not in user.get(f"{path}/report?format=sections").text


def test_deleting_a_job_removes_its_pages(api, user):
    job_id = submit(user)
    page_id = complete(api, job_id)
    assert user.delete(f"/v1/jobs/{job_id}").status_code == 204
    refusal(user.get(f"/v1/jobs/{job_id}"), 404)
    assert not api.store.call(lambda tx: tx.first("SELECT 1 FROM pages WHERE id = %s", (page_id,)))


def test_a_quota_holds_under_a_race_and_after_deletion(api, new_user):
    user = new_user(jobs_per_day=3)
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda _: user.post("/v1/jobs", json={"topic": "A"}), range(8)))
    assert sorted(reply.status_code for reply in replies) == [202] * 3 + [429] * 5
    user.delete(f"/v1/jobs/{user.get('/v1/jobs').json()['data'][0]['id']}")
    assert "3 jobs a day" in refusal(user.post("/v1/jobs", json={"topic": "A"}), 429)
    assert api.http.patch(f"/v1/keys/{user.owner}", json={"jobs_per_day": None}).json()["jobs_today"] == 3
    submit(user)


def test_keys_are_hashed_and_can_be_revoked(api, user):
    assert user.key not in str(api.store.call(lambda tx: tx.all("SELECT * FROM keys")))
    assert user.key not in api.http.get("/v1/keys").text
    refusal(user.post("/v1/keys", json={"name": "mine"}), 403)
    assert api.http.delete(f"/v1/keys/{user.owner}").status_code == 204
    assert "revoked" in refusal(user.get("/v1/jobs"), 401)


def test_revoking_a_key_cancels_its_work_and_closes_its_share_links(api, user):
    running, finished, others = submit(user), submit(user), submit(api.http)
    complete(api, finished)
    link = user.post(f"/v1/jobs/{finished}/share").json()["url"]
    assert api.http.get(link).status_code == 200
    user.post("/v1/batches", json={"topics": ["A", "B"]}).raise_for_status()
    api.http.delete(f"/v1/keys/{user.owner}").raise_for_status()
    rows = api.store.call(lambda tx: tx.all("SELECT id, status FROM jobs WHERE owner = %s", (user.owner,)))
    statuses = {row["id"]: row["status"] for row in rows}
    assert (statuses.pop(finished), statuses.pop(running)) == ("completed", "cancelled")
    assert list(statuses.values()) == ["cancelled"] * 2
    assert api.http.get(link).status_code == 404
    refusal(api.http.delete("/v1/keys/admin"), 404)
    assert api.http.get(f"/v1/jobs/{others}").json()["status"] == "queued"
