"""Who gets in, and that no other origin can act with their cookie."""

import httpx
import pytest
from playwright.sync_api import expect

from citewell.store import sessions
from tests.dashboard.browsing import button, press
from tests.dashboard.samples import add_job, add_report


@pytest.fixture
def stranger(stack):
    with httpx.Client(base_url=stack.url, trust_env=False) as client:
        yield client


def sign_in(client, key, **fields):
    return client.post("/sign-in", data={"key": key} | fields, headers={"Origin": str(client.base_url)})


def test_signing_in_by_key_leads_to_the_page_that_was_wanted(visit, stack, member):
    visitor = visit(stack)
    page = visitor.page
    page.goto("/jobs?status=failed")
    page.get_by_label("API key").fill("cw_wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not valid")
    visitor.audit()
    page.get_by_label("API key").fill(f" {member['key']} ")
    page.keyboard.press("Enter")
    expect(page).to_have_url("/jobs?status=failed")
    (cookie,) = page.context.cookies()
    assert cookie["httpOnly"] and member["key"] not in cookie["value"]

    press(page, button(page, "Sign out"))
    expect(page).to_have_url("/sign-in")
    page.context.add_cookies([cookie])
    assert page.request.get("/v1/jobs").status == 401


def test_the_printed_link_works_once_and_expires(visit, stack):
    link, late = (stack.store.call(sessions.sign_in_link, stack.url) for _ in range(2))
    first, second = visit(stack).page, visit(stack).page
    first.goto(link)
    expect(first.get_by_role("link", name="Settings")).to_be_visible()
    second.goto(link)
    expect(second.get_by_role("alert")).to_contain_text("has been used")
    stack.store.call(lambda tx: tx.execute("UPDATE sign_in_links SET expires_at = now()"))
    second.goto(late)
    expect(second.get_by_role("alert")).to_contain_text("has expired")


def test_a_session_ends_with_its_key(stack, stranger, member):
    sign_in(stranger, member["key"])
    assert stranger.get("/jobs").status_code == 200
    stack.http.delete(f"/v1/keys/{member['id']}")
    assert stranger.get("/jobs").headers["location"].startswith("/sign-in")

    token = stack.store.call(sessions.start, "admin", "old admin key")
    assert stack.store.call(sessions.owner_of, token, "old admin key") == "admin"
    assert stack.store.call(sessions.owner_of, token, "new admin key") is None


@pytest.mark.parametrize(
    "wanted", ["//evil.example", "/\\evil.example", "https://evil.example", "/\t/evil.example"]
)
def test_signing_in_leads_to_no_other_site(stranger, member, wanted):
    assert sign_in(stranger, member["key"], next=wanted).headers["location"] == "/"


def test_a_key_sees_only_its_own_pages(stack, stranger, member):
    job = stack.store.call(add_report)
    own = stack.store.call(add_job, "Mine", "failed", member["id"])
    page = stack.http.get(f"/v1/jobs/{job}/report").json()["claims"][0]["citations"][0]["page_id"]
    ends = ("", "/research", "/sources", "/timeline", "/log", "/claims/0", f"/pages/{page}")
    private = [f"/jobs/{job}{end}" for end in ends]
    for_admin = ["/fleet", "/settings", "/settings/search", "/settings/keys"]
    assert {stack.http.get(path).status_code for path in private + for_admin} == {200}
    assert {stranger.get(path).status_code for path in ["/", *private, *for_admin]} == {303}

    sign_in(stranger, member["key"])
    stranger.headers["Origin"] = stack.url
    assert {stranger.get(path).status_code for path in [*private, f"/jobs/{own}/pages/{page}"]} == {404}
    assert {stranger.get(path).status_code for path in for_admin} == {403}
    assert stranger.post(f"/v1/jobs/{job}/share").status_code == 404
    assert stranger.patch("/v1/settings", json={"CITEWELL_BLOCKLIST": "a.example"}).status_code == 403


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "null"},
        {"Origin": "http://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_the_cookie_changes_nothing_without_our_origin(stack, stranger, member, headers):
    job = stack.store.call(add_job, "Mine", "failed", member["id"])
    assert stranger.post("/sign-in", data={"key": member["key"]}, headers=headers).status_code == 403
    sign_in(stranger, member["key"])
    assert stranger.post("/sign-out", headers=headers).status_code == 403
    assert stranger.delete(f"/v1/jobs/{job}", headers=headers).status_code == 403
    assert stranger.delete(f"/v1/jobs/{job}", headers={"Origin": stack.url}).status_code == 204


def test_a_page_on_another_port_can_neither_act_nor_listen(stack, world, visitor, member):
    """Browsers send a cookie to every port of its host, so SameSite is no help here."""
    job = stack.store.call(add_job, "Mine", "awaiting_approval", member["id"])
    attempt = """async (url) => {
        const heard = await new Promise((done) => {
            const socket = new WebSocket(url.replace("http", "ws") + "/ws");
            socket.onopen = () => done(true);
            socket.onerror = () => done(false);
        });
        await fetch(url + "/cancel", { method: "POST", mode: "no-cors", credentials: "include" });
        return heard;
    }"""
    other = visitor.page.context.new_page()
    for origin, allowed in ((f"{world.url}/v1/models", False), (f"{stack.url}/jobs", True)):
        other.goto(origin)
        assert other.evaluate(attempt, f"{stack.url}/v1/jobs/{job}") is allowed
        assert (other.request.get(f"/v1/jobs/{job}").json()["status"] == "cancelled") is allowed


@pytest.mark.parametrize("path", ["/sign-in", "/", "/share/none", "/jobs/none", "/jobs?status=odd"])
def test_every_page_has_the_strict_policy(stack, path):
    reply = stack.http.get(path)
    policy = reply.headers["content-security-policy"]
    assert reply.headers["content-type"].startswith("text/html")
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
