import csv

from playwright.sync_api import expect

from tests.dashboard.browsing import PHONE, button, link, press
from tests.dashboard.samples import MARKUP
from tests.dashboard.test_research import model_held
from tests.world import QUESTIONS, Reply


def test_a_pasted_list_is_previewed_paused_retried_and_exported(world, visitor, page):
    topics = [QUESTIONS["fact"].question, QUESTIONS["date"].question]
    page.goto("/batches")
    press(page, link(page, "New batch"))
    page.get_by_label("Topics", exact=True).fill("\n".join([*topics, MARKUP]))
    press(page, button(page, "Preview the topics"))
    expect(page.locator("#topics li")).to_have_text([*topics, MARKUP])
    visitor.audit()
    page.get_by_label("Topics", exact=True).fill("\n\n".join(topics))
    expect(button(page, "Start the batch")).to_be_hidden()
    page.get_by_text("Quick", exact=True).click()
    page.get_by_text("More options").click()
    page.get_by_label("Use nothing from the cache").check()
    press(page, button(page, "Preview the topics"))

    with world.script(
        "search", lambda r: Reply(body={"results": []}) if "ferry" in r.query.lower() else None
    ):
        with model_held(world):
            press(page, button(page, "Start the batch"))
            press(page, button(page, "Pause"))
            expect(page.locator("#batch-head .status")).to_have_text("Paused")
            visitor.audit()
        press(page, button(page, "Resume"))
        expect(page.locator("tbody .status")).to_have_text(["Completed", "Failed"], timeout=90_000)
    press(page, button(page, "Retry the failed"))
    expect(page.locator("tbody .status")).to_have_text(["Completed", "Completed"], timeout=90_000)
    expect(page.locator("tbody tr").first).to_contain_text("Varnholm")

    page.get_by_text("Export").click()
    with page.expect_download() as saving:
        link(page, "CSV").click()
    with saving.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert [row["topic"] for row in csv.DictReader(file)] == topics
    page.set_viewport_size(PHONE)
    visitor.audit()
    link(page, "Batches").click()
    expect(page.locator(".jobs")).to_contain_text("2 of 2 done")


def test_an_uploaded_table_asks_for_its_column_and_a_paused_batch_for_a_new_budget(visitor, page):
    page.goto("/batches/new")
    table = "firm;town\nAldervolt;Ketter\nBrimwatt;瓦恩\n".encode()
    page.get_by_label("Or a file").set_input_files(
        {"name": "firms.csv", "mimeType": "text/csv", "buffer": table}
    )
    with visitor.refused():
        button(page, "Preview the topics").click()
        expect(page.get_by_role("alert")).to_contain_text("town")
    page.get_by_label("Column with the topics").select_option("town")
    button(page, "Preview the topics").click()
    expect(page.locator("#topics li")).to_have_text(["Ketter", "瓦恩"])
    page.get_by_label("Column with the topics").select_option("")
    page.get_by_label("Template").fill("What does a {firm} home battery cost?")
    button(page, "Preview the topics").click()
    expect(page.locator("#topics li").last).to_have_text("What does a Brimwatt home battery cost?")

    page.get_by_text("Quick", exact=True).click()
    page.get_by_label("Budget in US$").fill("5")
    button(page, "Preview the topics").click()
    button(page, "Start the batch").click()
    expect(page.locator("#paused")).to_contain_text("price is unknown")
    page.get_by_label("Budget in US$").clear()
    page.get_by_label("Budget in tokens").fill("10000000")
    button(page, "Resume").click()
    expect(page.locator("#batch-head .status")).to_have_text("Completed", timeout=90_000)
    # A fresh page has no redraw under way that the deletion could overtake.
    page.reload()
    page.get_by_role("button", name="Delete").click()
    button(page, "Delete").click()
    expect(page.get_by_text("No batches yet.")).to_be_visible()
