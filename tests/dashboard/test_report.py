"""Reading, checking, sharing and downloading a report."""

import json

import lxml.html
import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import PHONE, button, link, press
from tests.dashboard.samples import MARKUP, PASSAGES, PRIVATE, add_job, add_report


@pytest.fixture
def job(stack, member):
    return stack.store.call(add_report, owner=member["id"])


def test_a_citation_opens_its_passage_in_the_stored_page(visitor, page, job):
    page.goto(f"/jobs/{job}")
    expect(page.get_by_role("navigation", name="Contents")).to_contain_text("Fares")
    expect(page.get_by_role("cell", name="年票")).to_be_visible()
    expect(page.locator("#removed")).to_contain_text("Children ride free.No passage says so.")
    expect(page.locator("#unread")).to_contain_text("It answered 404.")
    expect(page.locator("#gaps")).to_contain_text("Winter timetable")
    expect(page.locator("#claim-0")).to_have_css("text-decoration-line", "none")
    expect(page.locator("#claim-1")).to_have_css("text-decoration-style", "dotted")

    panel = page.get_by_role("complementary", name="Evidence")
    citation = page.locator("#claim-0").get_by_role("link", name="Source 1")
    press(page, citation)
    expect(panel.locator("mark")).to_have_text(PASSAGES[0])
    expect(panel).to_contain_text(PRIVATE)
    expect(panel).to_contain_text("Published 2024-03-09")
    expect(panel.get_by_role("link", name="Open the original")).to_have_attribute(
        "href", "https://harbour.example/history"
    )
    visitor.audit()
    page.keyboard.press("Escape")
    expect(citation).to_be_focused()

    page.keyboard.press("Enter")
    press(page, link(panel, "Next claim"))
    expect(panel).to_contain_text("The writer's own reasoning")
    expect(panel.locator("mark")).to_have_text(PASSAGES[:2])

    page.locator("#claim-4").click(position={"x": 5, "y": 5})
    expect(panel).to_contain_text("Page 3")
    link(panel, "See it in the whole page").click()
    expect(page.locator("#passage")).to_have_text(PASSAGES[2])
    page.go_back()
    page.locator("#data").get_by_role("link").click()
    expect(page.locator("#passage")).to_have_text(PASSAGES[1])


def test_a_long_page_is_shown_in_parts_with_nothing_left_out(stack):
    job = stack.store.call(add_report)
    page_id = stack.http.get(f"/v1/jobs/{job}/sources").json()["data"][0]["page_id"]
    text = "".join(f"{n} 页🚢 " for n in range(15_000))
    stack.store.call(lambda tx: tx.execute("UPDATE pages SET text = %s WHERE id = %s", (text, page_id)))
    parts, queries = [], [""]
    while queries:
        shown = lxml.html.fromstring(stack.http.get(f"/jobs/{job}/pages/{page_id}{queries[0]}").text)
        parts += shown.xpath("//*[contains(@class, 'stored')]/p/text()")
        queries = shown.xpath("//a[. = 'Later text']/@href")
    assert len(parts) > 1 and "".join(parts) == text


def test_a_shared_link_shows_the_report_and_its_quotations_until_revoked(stack, visit, visitor, page, job):
    page.goto(f"/jobs/{job}")
    press(page, button(page, "Share"))
    press(page, button(page, "Create link"))
    url = page.get_by_role("textbox", name="Link").input_value()
    visitor.audit()

    guest = visit(stack)
    guest.page.goto(url)
    guest.page.locator("#claim-0 a").click()
    expect(guest.page.locator("#evidence mark")).to_have_text(PASSAGES[0])
    guest.audit()
    shown = guest.page.content()
    assert not [
        hidden
        for hidden in (PRIVATE, job, "Children ride", "What does the ferry", "page_")
        if hidden in shown
    ]

    press(page, button(page, "Revoke link"))
    expect(button(page, "Create link")).to_be_visible()
    assert {guest.page.request.get(path).status for path in (url, f"{url}/claims/0")} == {404}


def test_a_shared_link_dies_with_its_key(stack, member, job):
    own = {"Authorization": f"Bearer {member['key']}"}
    failed = stack.store.call(add_job, "None", "cancelled", member["id"])
    assert stack.http.post(f"/v1/jobs/{failed}/share", headers=own).status_code == 409
    (url,) = {stack.http.post(f"/v1/jobs/{job}/share", headers=own).json()["url"] for _ in range(2)}
    assert [stack.http.get(url + end).status_code for end in ("", "/claims/99", "/claims/-1")] == [
        200,
        404,
        404,
    ]
    stack.http.delete(f"/v1/keys/{member['id']}")
    assert stack.http.get(url).status_code == 404


def test_every_format_downloads(page, job):
    page.goto(f"/jobs/{job}")
    starts = {
        "Markdown": b"# The ferry",
        "HTML": b"<!doctype",
        "PDF": b"%PDF",
        "Word (DOCX)": b"PK",
        "JSON": b"{",
    }
    for name, start in starts.items():
        press(page, page.get_by_text("Download"))
        with page.expect_download() as saving:
            press(page, link(page, name))
        data = saving.value.path().read_bytes()
        assert data.lstrip().startswith(start)
        assert saving.value.suggested_filename.startswith("what-does-the-ferry-cost-")
    assert json.loads(data)["counts"]["supported"] == 7


def test_outside_text_stays_text_and_fits_a_phone_in_the_dark(stack, visit, member):
    job = stack.store.call(add_report, f" {MARKUP} {'w' * 90}", member["id"])
    visitor = visit(stack, member["key"], viewport=PHONE, color_scheme="dark")
    page = visitor.page
    shared = page.request.post(f"/v1/jobs/{job}/share", headers={"Origin": stack.url}).json()["url"]
    stored = page.request.get(f"/v1/jobs/{job}/sources").json()["data"][3]["page_id"]
    ends = ("", "/research", "/sources", "/timeline", "/log", "/claims/5", f"/pages/{stored}")
    for path in ["/", "/jobs", shared, *(f"/jobs/{job}{end}" for end in ends)]:
        page.goto(path)
        page.evaluate("document.querySelectorAll('.fold').forEach((fold) => (fold.open = true))")
        assert MARKUP in page.locator("main").text_content(), path
        assert page.locator("img, body script, [href^=javascript]").count() == 0, path
        visitor.audit()
