"""Jobs and collections."""

from playwright.sync_api import expect

from tests.dashboard.browsing import button, link, press
from tests.dashboard.samples import add_job


def test_jobs_are_searched_filtered_paged_and_deleted(stack, visitor, page, member):
    with stack.store.transaction() as tx:
        for n in range(60):
            add_job(tx, f"Ferry {n}", "cancelled", member["id"])
        add_job(
            tx,
            "Ferry at 100% 渡轮",
            "failed",
            member["id"],
            error={"code": "no_evidence", "message": "Nothing."},
        )
        add_job(tx, "Batteries", "cancelled", member["id"])
    rows = page.locator(".jobs > li")
    page.goto("/jobs")
    visitor.audit()
    page.get_by_label("Search topics").fill("ferry")
    page.keyboard.press("Enter")
    press(page, link(page, "Cancelled 60"))
    expect(rows).to_have_count(50)
    link(page, "Next page").click()
    page.wait_for_url("/jobs?search=ferry&status=cancelled&after=*")
    page.reload()
    expect(rows).to_have_count(10)

    press(page, button(page, "Delete Ferry 9"))
    page.keyboard.press("Escape")
    press(page, button(page, "Delete Ferry 8"))
    press(page, button(page, "Delete"))
    expect(link(page, "Cancelled 59")).to_be_visible()
    expect(rows.locator(".title")).to_have_text([f"Ferry {n}" for n in (9, *range(7, -1, -1))])

    page.goto("/jobs?search=%25 渡")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("Nothing.")


def test_a_collection_is_made_filled_and_deleted(visitor, page):
    page.goto("/collections")
    name = page.get_by_label("Name of a new collection")
    with visitor.refused():
        name.fill("a/b")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("letters")
    name.fill("员工 handbook")
    page.keyboard.press("Enter")
    files = {"leave.md": b"Parental leave lasts 26 weeks.", "broken.pdf": b"%PDF-1.7 cut off"}
    page.get_by_label("Drop files here").set_input_files(
        [
            {"name": name, "mimeType": "application/octet-stream", "buffer": data}
            for name, data in files.items()
        ]
    )
    expect(page.locator("main")).to_contain_text("Files ready: 1")
    expect(page.locator("#documents > li", has_text="broken.pdf")).to_contain_text("Failed")
    visitor.audit()
    press(page, button(page, "Delete broken.pdf"))
    press(page, button(page, "Delete"))
    expect(page.locator("#documents > li")).to_have_count(1)

    link(page, "Ask about these files").click()
    expect(page.get_by_role("checkbox", name="员工 handbook")).to_be_checked()
    link(page, "Collections").click()
    visitor.audit()
    button(page, "Delete 员工 handbook").click()
    button(page, "Delete").click()
    expect(page.get_by_text("No collections yet.")).to_be_visible()


def test_language_and_theme_are_remembered(visitor, page):
    page.goto("/")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    press(page, button(page, "Switch between light and dark"))
    press(page, button(page, "中文"))
    expect(page.get_by_role("heading", name="你想了解什么？")).to_be_visible()
    expect(page.locator("body")).not_to_have_css("background-color", light)
    page.get_by_text("更多选项").click()
    visitor.audit()
