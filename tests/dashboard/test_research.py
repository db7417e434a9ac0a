"""From a question to a report, on real workers."""

import re
import threading
from contextlib import contextmanager

from playwright.sync_api import expect

from citewell.store import events
from tests.dashboard.browsing import button, link, press
from tests.dashboard.samples import add_job, research_events
from tests.world import QUESTIONS, Reply

QUESTION = QUESTIONS["fact"]


def ask(page, question, depth="Quick"):
    page.get_by_text(depth, exact=True).first.click()
    page.get_by_label("Question", exact=True).fill(question)
    page.keyboard.press("Enter")
    page.wait_for_url("/jobs/job_*")


def report(page):
    expect(page.locator("#report")).to_be_visible(timeout=90_000)
    return page.request.get(page.url.replace("/jobs/", "/v1/jobs/") + "/report").json()


@contextmanager
def model_held(world, when=lambda request: True):
    gate = threading.Event()
    with world.script("model", lambda request: Reply(until=gate) if when(request) else None):
        try:
            yield
        finally:
            gate.set()


def test_a_question_is_watched_checked_rewritten_and_followed_up(world, visitor, page):
    page.goto("/")
    visitor.audit()
    with model_held(world, lambda request: request.schema != "plan"):
        ask(page, QUESTION.question)
        expect(page.locator("#sections")).to_contain_text("The Varnholm tidal barrage")
        page.reload()
        expect(page.locator(".query").first).to_contain_text("found")
        visitor.audit()
    first, first_url = report(page), page.url
    assert QUESTION.answered_in(page.locator(".prose").inner_text())
    page.locator("#claim-0 a").first.click()
    expect(page.locator("#evidence mark")).to_contain_text([first["claims"][0]["citations"][0]["quote"]])

    link(page, "Timeline").click()
    expect(page.locator(".steps > li").first).to_contain_text(re.compile("waiting, .* working"))
    visitor.audit()
    link(page, "Research").click()
    expect(page.locator(".verified").first).to_be_visible()

    link(page, "Report").click()
    page.get_by_role("checkbox", name="Exclude").first.check()
    press(page, button(page, "Rewrite without these sources"))
    expect(link(page, "Earlier report")).to_be_visible()
    assert first["sources"][0]["url"] not in [source["url"] for source in report(page)["sources"]]

    page.goto(first_url)
    page.get_by_label("Follow-up question").fill("What did the Varnholm barrage cost?")
    page.keyboard.press("Enter")
    expect(link(page, "Earlier report")).to_be_visible()
    assert "1.4 billion" in report(page)["markdown"]


def test_a_plan_is_edited_before_the_research_goes_on(visitor, page):
    page.goto("/")
    page.get_by_label("Let me review the plan first").check()
    page.get_by_text("More options").click()
    page.get_by_label("Required sections").fill("Output\n\nCost\n")
    ask(page, "The Varnholm tidal barrage")
    titles = page.get_by_label("Section title")
    expect(titles).to_have_count(2)
    visitor.audit()
    titles.first.fill("Turbines")
    press(page, button(page, "Remove section").last)
    press(page, button(page, "Add a section"))
    page.keyboard.type("Birds")
    page.get_by_label("Searches").last.fill("Varnholm wading birds")
    press(page, button(page, "Move up").last)
    # The page redraws itself every few seconds, which must cost no edit.
    with page.expect_response(page.url):
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    press(page, button(page, "Approve and start"))
    assert [section["title"] for section in report(page)["sections"] if section["title"]] == [
        "Birds",
        "Turbines",
    ]


def test_attached_files_are_read_and_the_web_is_not(world, page):
    page.goto("/")
    notes = {
        "leave.md": "Parental leave lasts 26 weeks at full pay.",
        "wrong.md": "Parental leave is unpaid.",
    }
    page.get_by_label("Add files").set_input_files(
        [{"name": name, "mimeType": "text/markdown", "buffer": text.encode()} for name, text in notes.items()]
    )
    press(page, button(page, "Remove wrong.md"))
    expect(page.get_by_label("Search the web too")).not_to_be_checked()
    ask(page, "How long does parental leave last?")
    assert [source["url"] for source in report(page)["sources"]] == ["document:leave.md"]
    assert world.ledger("search") == []


def test_a_job_is_finished_early_or_cancelled(world, page):
    page.goto("/")
    with model_held(world, lambda request: request.schema == "evaluate"):
        ask(page, QUESTION.question, "Standard")
        expect(page.locator(".finding").first).to_be_visible()
        press(page, button(page, "Finish now"))
        assert report(page)["claims"]

    page.goto("/")
    with model_held(world):
        ask(page, QUESTION.question)
        press(page, button(page, "Cancel"))
        press(page, button(page, "Stop research"))
        expect(page.locator("#job-head .status")).to_have_text("Cancelled")


def test_a_failure_is_explained_and_retried(world, visitor, page):
    page.goto("/")
    page.get_by_text("More options").click()
    page.get_by_label("Use nothing from the cache").check()
    with visitor.refused():
        page.get_by_label("Only these domains").fill("not/a/domain?, ***")
        page.get_by_label("Question", exact=True).fill(QUESTION.question)
        button(page, "Start research").click()
        expect(page.get_by_role("alert")).to_contain_text("must be a domain")
    page.get_by_label("Only these domains").clear()
    with world.script("search", lambda request: Reply(403)):
        ask(page, QUESTION.question)
        expect(page.locator(".notice.failure")).to_contain_text("JSON")
    link(page, "Timeline").click()
    expect(page.locator(".steps .failed").first).to_contain_text("Attempt 1: ")
    link(page, "Research").click()
    press(page, button(page, "Retry"))
    assert report(page)["claims"]


def test_the_websocket_brings_events_and_a_dropped_connection_loses_none(stack, visitor, page, member):
    job = stack.store.call(add_job, "The ferry", "queued", member["id"])
    # Without its timer, the page has only the websocket to tell it.
    page.add_init_script("if (location.hash) setInterval = () => {}")
    page.goto(f"/jobs/{job}#no-timer")
    stack.store.call(events.emit_all, job, research_events(1))
    expect(page.locator("#sections")).to_contain_text("Winter fares")
    page.goto(f"/jobs/{job}/research")
    expect(page.locator("#section-1 details")).not_to_have_attribute("open", "")
    page.locator("#section-1 summary").click()

    with visitor.refused():
        page.context.set_offline(True)
        expect(page.get_by_text("Connection lost")).to_be_visible()
        stack.store.call(events.emit_all, job, research_events(2) * 20)
        page.context.set_offline(False)
        expect(page.locator("#section-2")).to_contain_text("16 earlier, in the log")
    expect(page.get_by_text("Connection lost")).to_be_hidden()
    expect(page.locator("#section-1 details")).to_have_attribute("open", "")
