"""The loop, end to end on real workers."""

import threading

import pytest

from tests.research.jobs import Jobs, answering, calls, judge_passing, number_of, plan
from tests.support import Stack, eventually
from tests.world import QUESTIONS, Reply
from tests.world.corpus import MIRRORS

FACT = QUESTIONS["fact"].question
NO_MODEL = {"CITEWELL_MODEL": None, "OPENAI_BASE_URL": None, "OPENAI_API_KEY": None}


@pytest.mark.parametrize("depth", ["quick", "standard", "deep"])
def test_each_depth_gives_a_verified_report(jobs, depth):
    job = jobs.run(FACT, depth=depth)
    report = jobs.report(job)
    assert (job["status"], report["mode"], job["progress"]["percent"]) == ("completed", "written", 100)
    assert "312 megawatts" in " ".join(claim["text"] for claim in report["claims"])
    assert report["sections"][0]["title"] == ""
    assert ("compress" in job["usage"]["roles"]) == (depth != "quick")
    assert job["usage"]["roles"]["verify"]["calls"] >= 1
    assert (max(section["round"] for section in job["progress"]["sections"]) > 1) >= (depth == "deep")


@pytest.mark.parametrize(("name", "depth"), [("forum", "quick"), ("two_hop", "deep"), ("linked", "standard")])
def test_hard_answers_reach_the_writer(jobs, world, name, depth):
    jobs.report(jobs.run(QUESTIONS[name].question, depth=depth))
    assert any(QUESTIONS[name].answered_in(call.prompt) for call in calls(world, "section", "answer"))


def test_a_list_of_everything_keeps_whole_tables(jobs):
    report = jobs.report(
        jobs.run(
            "List every home battery of Aldervolt, Brimwatt, Corvane, Dunmarrow and Elstrom with its price"
        )
    )
    rows = " ".join(claim["text"] for claim in report["claims"] if claim["cells"])
    assert [price for price in QUESTIONS["prices"].answers if price not in rows] == []


@pytest.mark.parametrize(
    ("topic", "language", "answer", "heading"),
    [
        ("青岚大桥全长多少米？", "zh-Hans", "青岚大桥全长4860米", "## 来源"),
        ("青嵐大橋全長多少公尺？", "zh-Hant", "青嵐大橋全長4860米", "## 來源"),
    ],
)
def test_the_report_keeps_the_questions_script(jobs, world, topic, language, answer, heading):
    def write(request):
        return f"青嵐大桥全长4860米。[{number_of(request, '4860米')}]"

    with answering(
        world,
        plan=plan(("長度", "青岚大桥 全长")),
        answer=write,
        verify={"contradicted": [], "not_stated": []},
    ):
        report = jobs.report(jobs.run(topic))
    assert report["language"] == language
    assert answer in report["markdown"] and heading in report["markdown"]
    assert any(
        "全长4860米" in citation["quote"] for claim in report["claims"] for citation in claim["citations"]
    )


def test_mirrors_count_once_and_nothing_is_asked_for_twice(jobs, world):
    job = jobs.run(QUESTIONS["mirrored"].question, depth="standard")
    mirrors = [source for source in jobs.list(job, "sources") if source["url"] in map(world.url_of, MIRRORS)]
    assert [source["status"] for source in mirrors].count("read") == 1 < len(mirrors)
    for asked in (
        [call.url for call in world.ledger("page")],
        [call.query for call in world.ledger("search")],
    ):
        assert len(asked) == len(set(asked))


def test_a_hanging_page_of_little_promise_is_not_waited_for(jobs, world):
    slow = world.add_page("/slow", "<p>late</p>", title="Notes on a tidal estuary")
    with world.script("page", lambda request: Reply(hang=True) if request.url == slow else None):
        job = jobs.run(FACT, max_pages=40)
    (source,) = [source for source in jobs.list(job, "sources") if source["url"] == slow]
    assert (job["status"], source["status"]) == ("completed", "skipped")


def test_the_snippet_of_an_unread_page_is_cited_as_one(jobs, world):
    with world.script("page", lambda request: Reply(404)):
        report = jobs.report(jobs.run(FACT))
    assert {source["kind"] for source in report["sources"]} == {"snippet"}
    assert "search snippet only" in report["markdown"]


def test_two_notes_are_read_whole_and_nothing_is_searched(jobs, world):
    notes = [
        jobs.upload("north.md", "# North\n\nThe northern depot ships 140 crates a week by rail."),
        jobs.upload("south.md", "# South\n\nBarges carry 95 crates from the southern quay every week."),
    ]
    with answering(
        world,
        plan=plan(("Both", "synthesise these two notes")),
        answer=lambda request: (
            f"The northern depot ships 140 crates a week by rail [{number_of(request, '140')}]. "
            f"Barges carry 95 crates from the southern quay every week [{number_of(request, '95')}]."
        ),
    ):
        report = jobs.report(jobs.run("Synthesise these two notes", documents=notes, depth="standard"))
    assert [(source["title"], source["kind"]) for source in report["sources"]] == [
        ("north.md", "document"),
        ("south.md", "document"),
    ]
    assert "north.md" in calls(world, "plan")[0].prompt
    assert world.ledger("search") == []


def test_calls_that_write_web_queries_never_see_a_document(jobs, world):
    note = jobs.upload(
        "zorblat-plan.md", "The Varnholm barrage will be sold to Zorblat for more tidal power.\n" * 2
    )
    jobs.report(jobs.run(FACT, documents=[note], web=True, depth="deep"))
    assert any("Zorblat" in call.prompt for call in calls(world, "section", "answer"))
    assert not any("zorblat" in call.prompt.lower() for call in calls(world, "plan", "pick", "evaluate"))
    assert not any("zorblat" in call.query.lower() for call in world.ledger("search"))


def test_a_plan_made_from_documents_does_not_follow_the_job_onto_the_web(jobs, world):
    note = jobs.upload(
        "zorblat.md", "# Zorblat\n\nZorblat will buy the Varnholm barrage for its tidal power."
    )
    with answering(world, plan=plan(("Sale", "Zorblat barrage purchase"))):
        parent = jobs.run(FACT, documents=[note])
    world.clear()
    jobs.report(jobs.run(FACT, parent=parent["id"], web=True))
    assert FACT in calls(world, "plan")[0].prompt and world.ledger("search")
    assert not any("zorblat" in call.query.lower() for call in world.ledger("search"))


def test_without_a_model_the_report_is_a_digest(servers, world):
    with Stack(world.env | NO_MODEL, servers=servers) as stack:
        jobs = Jobs(stack.http)
        job = jobs.run(FACT, depth="standard")
        report = jobs.report(job)
        table = jobs.report(jobs.run("Aldervolt home battery prices"))
    assert (job["status"], report["mode"]) == ("completed", "digest")
    assert all(claim["text"] == claim["citations"][0]["quote"] for claim in report["claims"])
    assert "312 megawatts" in report["claims"][0]["text"]
    assert any(block["kind"] == "table" for block in table["sections"][0]["blocks"])


def test_evidence_can_add_and_drop_sections(jobs, world):
    def evaluate(request):
        verdict = {"missing": [], "queries": [], "links": [], "add_section": "", "drop": False}
        if "Section: Cost" in request.prompt:
            return verdict | {"drop": True, "add_section": "Fish"}
        return verdict

    outline = plan(("Power", "barrage power"), ("Cost", "barrage cost"), ("Ferry", "Varnholm ferry"))
    with answering(world, plan=outline, evaluate=evaluate):
        job = jobs.run(FACT, depth="standard")
    assert [section["title"] for section in job["progress"]["sections"]] == ["Power", "Ferry", "Fish"]
    assert "Cost" not in [section["title"] for section in jobs.report(job)["sections"]]


def test_a_plan_waits_for_approval_and_can_be_edited(jobs, world):
    job = jobs.run(FACT, confirm=True)
    assert job["status"] == "awaiting_approval" and len(job["plan"]["sections"]) == 3
    assert world.ledger("search") == [] and all(step["state"] == "done" for step in jobs.list(job, "steps"))
    sections = [{"title": "Output", "queries": ["barrage megawatts"]}, {"title": "The ferry"}]
    jobs.act(job, "approve", {"plan": {"title": "Varnholm", "sections": sections}})
    report = jobs.report(jobs.wait(job))
    assert [section["title"] for section in report["sections"]] == ["", "Output", "The ferry"]
    assert "barrage megawatts" in [call.query for call in world.ledger("search")]


def test_a_follow_up_reuses_evidence_less_what_is_excluded(jobs, world):
    parent = jobs.run(FACT)
    read = {call.url for call in world.ledger("page")}
    excluded = jobs.report(parent)["sources"][0]["url"]
    world.clear()
    rewritten = jobs.report(jobs.run(FACT, parent=parent["id"], exclude_sources=[excluded], fresh=False))
    assert excluded not in [source["url"] for source in rewritten["sources"]]
    assert world.ledger("search") == world.ledger("page") == calls(world, "plan") == []
    follow_up = jobs.run(QUESTIONS["date"].question, parent=parent["id"], fresh=False)
    assert "9 May 1931" in jobs.report(follow_up)["markdown"]
    assert {
        source["url"] for source in jobs.list(follow_up, "sources") if source["method"] == "parent"
    } & read


def test_finish_writes_from_what_was_found(jobs, world):
    never = threading.Event()
    with answering(world, evaluate=Reply(until=never)):
        job = jobs.submit(FACT, depth="deep")
        eventually(lambda: calls(world, "evaluate"))
        jobs.act(job, "finish")
        job = jobs.wait(job)
    assert (job["status"], job["error"]["code"]) == ("partial", "finished_early")
    assert jobs.report(job)["mode"] == "written"


def test_research_can_stop_before_the_prose(jobs, world):
    job = jobs.run(FACT, format="sections")
    research = jobs.http.get(f"/v1/jobs/{job['id']}/report", params={"format": "sections"}).json()
    results = [
        result
        for section in research["sections"]
        for found in section["search_responses"]
        for result in found["results"]
    ]
    assert job["status"] == "completed" and research["initial_queries"] == [{"query": FACT}]
    assert results and all(0 <= result["score"] <= 1 for result in results)
    assert calls(world, "section", "answer") == []


def test_structured_answers_are_cited_or_null(jobs, world):
    def values(request):
        cited = [number_of(request, "312 megawatts")]
        return {
            "values": [
                {"path": path, "value": value, "passages": cited}
                for path, value in [("/megawatts", "312"), ("/height", "999")]
            ]
        }

    fields = {"megawatts": {"type": "number"}, "height": {"type": "number"}, "owner": {"type": "string"}}
    with answering(world, data=values, verify=judge_passing("megawatts: 312", "height", "Reportedly")):
        report = jobs.report(jobs.run(FACT, output_schema={"type": "object", "properties": fields}))
    assert report["data"] == {"megawatts": 312, "height": None, "owner": None}
    assert list(report["data_citations"]) == ["/megawatts"]
    assert "312" in report["data_citations"]["/megawatts"][0]["quote"]
