"""Driven by the route table, so new routes are covered. A new kind of id must be added to `belongings`."""

import re

import httpx
import pytest
from websockets import InvalidStatus
from websockets.sync.client import connect

from tests.api.helpers import belongings, routes

WORD = "quokka"
PUBLIC = ("/healthz", "/readyz", "/sign-in", "/sign-out", "/static/", "/share/")
ADMIN_ONLY = ("/v1/keys", "/v1/settings", "/v1/checks")
UNOWNED = {"model": "citewell-chat", "tab": "models", "position": "0"}
BODIES = {"/v1/collections/{name}/search": {"query": WORD}}
GUARDED = [(method, path) for method, path in routes() if not path.startswith(PUBLIC)]


def attempt(api, method, path, values, key):
    """Returns the status and the text of the reply."""
    address = re.sub(r"\{(\w+)[^}]*\}", lambda name: values[name[1]], path)
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    if method == "WS":
        try:
            with connect(api.url.replace("http", "ws") + address, additional_headers=headers, proxy=None):
                return 101, ""
        except InvalidStatus as refused:
            return refused.response.status_code, refused.response.body.decode()
    body = None if method in ("GET", "DELETE") else BODIES.get(path, {})
    reply = api.anonymous.request(method, address, headers=headers, json=body)
    if reply.is_redirect and reply.headers["location"].startswith("/sign-in"):
        return 401, reply.text
    return reply.status_code, reply.text


@pytest.fixture
def values(api, user):
    with httpx.Client(base_url=api.url, trust_env=False) as api.anonymous:
        yield belongings(api, user, WORD) | UNOWNED | {"key_id": user.owner}


@pytest.mark.parametrize("key", [None, "cw_wrong"])
def test_every_route_needs_a_key(api, values, key):
    assert len(GUARDED) > 50
    statuses = {route: attempt(api, *route, values, key)[0] for route in GUARDED}
    assert {route: status for route, status in statuses.items() if status != 401} == {}


@pytest.mark.parametrize("who", ["another key", "the admin"])
def test_no_route_shows_or_changes_what_another_key_owns(api, user, new_user, values, who):
    key = api.key if who == "the admin" else new_user().key
    owned = [route for route in GUARDED if set(re.findall(r"\{(\w+)", route[1])) - {*UNOWNED, "key_id"}]
    readable = [route for route in owned if route[0] in ("GET", "WS")]
    before = {route: attempt(api, *route, values, user.key)[0] for route in readable}
    assert set(before.values()) <= {200, 101}, before

    wrong = {}
    for route in GUARDED:
        if route[1].startswith(ADMIN_ONLY):
            if key != api.key and (status := attempt(api, *route, values, key)[0]) != 403:
                wrong[route] = status
        elif route in owned:
            if (status := attempt(api, *route, values, key)[0]) != 404:
                wrong[route] = status
        elif route[0] == "GET" and WORD in attempt(api, *route, values, key)[1]:
            wrong[route] = "listed"
    assert wrong == {}
    assert {route: attempt(api, *route, values, user.key)[0] for route in readable} == before
