"""Settings and the fleet, on a stack that starts with no model."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.browsing import PHONE, button, link, press
from tests.support import Stack, eventually


@pytest.fixture(scope="module")
def bare(servers, shared_world):
    env = {name: shared_world.env[name] for name in ("SEARXNG_URL", "CITEWELL_ALLOW_NETWORKS")}
    with Stack(
        env | {"CITEWELL_SEARCH_PROVIDERS": "searxng", "EXA_API_KEY": "exa-hush"}, servers=servers
    ) as stack:
        yield stack


def test_a_first_visit_leads_to_a_model_that_the_running_worker_uses(bare, world, visit):
    visitor = visit(bare, bare.key)
    page = visitor.page
    page.goto("/")
    expect(page.locator("#setup")).to_contain_text("You can ask now")
    press(page, link(page, "Set a model"))
    card = page.locator("#default")
    card.get_by_label("Model name").fill(world.env["CITEWELL_MODEL"])
    card.get_by_label("Address").fill(world.env["OPENAI_BASE_URL"])
    card.get_by_label("API key").fill("sk-hush")
    press(page, button(card, "Test"))
    expect(card.get_by_role("status")).to_contain_text("It works.")
    assert world.ledger("model")[-1].headers["authorization"] == "Bearer sk-hush"
    expect(card.get_by_label("Remove the saved key")).to_be_visible()
    expect(button(card, "Test")).to_be_focused()
    assert "hush" not in page.content() + bare.logs()
    visitor.audit()

    with visitor.refused():
        card.get_by_label("Address").fill(f"{world.url}/moved/v1")
        button(card, "Save").click()
        expect(card.get_by_role("alert")).to_contain_text("enter OPENAI_API_KEY again")
    card.get_by_label("Remove the saved key").check()
    button(card, "Test").click()
    expect(card.get_by_role("status")).to_contain_text("The test failed.")
    expect(card.get_by_label("Remove the saved key")).to_have_count(0)

    link(page, "Fleet").click()
    expect(page.locator("#workers tbody tr")).to_have_count(1)
    expect(page.locator("#services")).to_contain_text(world.env["CITEWELL_MODEL"])
    expect(page.locator(".chart.tokens strong")).not_to_have_text("0")
    visitor.audit()


def test_the_environments_values_are_locked_and_its_keys_unseen(bare, world, visit):
    visitor = visit(bare, bare.key, viewport=PHONE, color_scheme="dark")
    page = visitor.page
    world.add_page("/database", "<p>A database keeps records.</p>", title="Database")
    page.goto("/settings/search")
    press(page, page.locator("#searxng summary"))
    expect(page.locator("#SEARXNG_URL")).to_be_disabled()
    expect(page.locator("#EXA_BASE_URL")).to_be_disabled()
    assert "hush" not in page.content()
    button(page.locator("#searxng"), "Test").click()
    expect(page.locator("#searxng output")).to_contain_text("It works.")
    visitor.audit()


def test_a_saved_blocklist_stops_a_fetch_and_keeps_other_typing(bare, world, visit):
    visitor = visit(bare, bare.key)
    page = visitor.page
    url = world.url_of("ferry-history")
    page.goto("/settings/limits")
    page.get_by_label("Calls a minute").fill("600")
    page.get_by_label("Blocked domains").fill(f"example.com\n{url}")
    button(page.locator("#blocklist"), "Save").click()
    expect(page.locator("#blocklist output")).to_contain_text("Saved.")
    expect(page.get_by_label("Blocked domains")).to_have_value(f"example.com, {url}")
    expect(page.get_by_label("Calls a minute")).to_have_value("600")
    visitor.audit()
    assert eventually(lambda: "blocklist" in bare.http.post("/v1/tools/fetch", json={"url": url}).text)


def test_a_key_is_shown_once_and_revoked(bare, visit):
    visitor = visit(bare, bare.key)
    page = visitor.page
    page.goto("/settings/keys")
    page.get_by_label("Name").fill("analysts")
    page.get_by_label("Jobs a day").fill("20")
    page.keyboard.press("Enter")
    key = page.get_by_role("textbox", name="API key").input_value()
    bearer = {"Authorization": f"Bearer {key}"}
    assert bare.http.get("/v1/jobs", headers=bearer).status_code == 200
    expect(page.locator("#keys")).to_contain_text("0 / 20")
    visitor.audit()
    page.reload()
    assert key not in page.content()
    press(page, button(page, "Revoke analysts"))
    press(page, button(page, "Revoke"))
    expect(page.locator("#keys")).to_have_count(0)
    assert bare.http.get("/v1/jobs", headers=bearer).status_code == 401
