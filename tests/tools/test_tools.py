"""The tools, the checks and the fleet's limits, through a real API and real workers."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.fetch.harness import Server
from tests.support import ROOT, Stack, clean_environment
from tests.world import QUESTIONS, Reply

QUERY = QUESTIONS["fact"].question


def search(stack, **request):
    return stack.http.post("/v1/tools/search", json={"query": QUERY, "fresh": True, **request}).json()


def fetch(stack, url, **request):
    return stack.http.post("/v1/tools/fetch", json={"url": url, **request}).json()


def doctor(stack, *arguments):
    env = clean_environment({"CITEWELL_URL": stack.url, "CITEWELL_API_KEY": stack.key})
    command = [sys.executable, "-c", "from citewell_cli.main import main; main()", "doctor", *arguments]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_search_takes_text_for_numbers_and_adds_content(stack, world):
    found = search(stack, count="2", need_content="true", ori_question="", max_chars="")
    assert found["success"] and len(found["results"]) == 2
    best = found["results"][0]
    assert QUESTIONS["fact"].answered_in(best["content"]) and f"]({best['url']})" in found["markdown"]
    assert len(search(stack, count=0)["results"]) == 1
    assert search(stack, count=999)["results"][0]["content"] == ""


def test_fetch_marks_a_cut_and_keeps_a_title_as_text(stack, world):
    text = "The ferry sailed. " * 1000
    url = world.add_page("/long", f"<title>a](http://x.test) &lt;img&gt;</title><p>{text}</p>")
    page = fetch(stack, url, fresh="true")
    assert page["truncated"] and page["content"].startswith(text[:8000]) and "[Truncated" in page["content"]
    assert page["markdown"].startswith(rf"# [a\](http://x.test) \<img>]({url})")
    whole = fetch(stack, url, max_chars="50000")
    assert (whole["content"], whole["truncated"], whole["method"]) == (text.strip(), False, "cache")


def test_failures_are_results(stack, world):
    with world.script("search", lambda request: Reply(403)):
        results = [search(stack)]
    results += [search(stack, query=" "), search(stack, query="-cargo\0"), search(stack, providers="exa")]
    results += [search(stack, provider_options={"searxng": {"url": "x"}})]
    results += [fetch(stack, url) for url in ("", "/tmp/a.txt", world.url)]
    codes = [
        "bad_setting",
        "empty_query",
        "empty_query",
        "invalid",
        "invalid",
        "bad_url",
        "bad_url",
        "private_address",
    ]
    assert [result["code"] for result in results] == codes
    assert all(
        not result["success"] and result["error"] and result["hint"] in result["markdown"]
        for result in results
    )


def test_the_maxkb_tool_in_the_docs(stack, world):
    code, names = (
        re.search(r"```python\n(def citewell.*?)```", (ROOT / "docs/tools.md").read_text(), re.S)[1],
        {},
    )
    exec(code, names)
    tool, url = names["citewell"], world.url_of(QUESTIONS["fact"].gold_doc_ids[0])
    assert url in tool(stack.url, stack.key, QUERY, "5", "false")
    assert QUESTIONS["fact"].answered_in(tool(stack.url, stack.key, url))
    assert "empty" in tool(stack.url, stack.key, None, None, None)
    assert "401" in tool(stack.url, "wrong", QUERY)


def test_doctor_calls_every_part(stack, world):
    result = doctor(stack, "--json")
    checks = {check["target"]: check["ok"] for check in json.loads(result.stdout)}
    assert result.returncode == 0 and all(checks.values())
    assert {"postgres", "redis", "worker", "model:write", "search:searxng", "browser"} <= checks.keys()
    assert (len(world.ledger("search")), len(world.ledger("model"))) == (1, 6)


def test_checks_are_the_admins(stack):
    key = stack.http.post("/v1/keys", json={"name": "tools"}).json()["key"]
    assert (
        stack.http.post(
            "/v1/checks", json={"target": "redis"}, headers={"Authorization": f"Bearer {key}"}
        ).status_code
        == 403
    )
    assert stack.http.post("/v1/checks", json={"target": "model:poet"}).status_code == 422


@pytest.fixture(scope="module")
def provider():
    """Stands in for Tavily and for a reader, and accepts only the key `good`."""
    from tests.fetch.harness import Reply

    server = Server("127.0.0.1")
    found = {"results": [{"url": "https://a.test/", "title": "A", "content": "a"}]}
    server.add(
        "*", lambda request: found if request.headers["authorization"] == "Bearer good" else Reply(status=401)
    )
    yield server
    server.close()


@pytest.fixture(scope="module")
def fleet(servers, shared_world, provider):
    settings = {
        "CITEWELL_SEARCH_RPS": "5",
        "CITEWELL_HOST_CONNECTIONS": "2",
        "CITEWELL_CHROMIUM_PATH": "/nowhere/chromium",
        "TAVILY_BASE_URL": provider.url,
        "TAVILY_API_KEY": "revoked,good",
        "JINA_BASE_URL": provider.url,
        "JINA_API_KEY": "revoked",
    }
    with Stack(shared_world.env | settings, workers=2, servers=servers) as running:
        yield running


def test_two_workers_keep_to_one_search_rate(fleet, world):
    with ThreadPoolExecutor(10) as threads:
        assert all(threads.map(lambda n: search(fleet, query=f"ferry {n}")["success"], range(10)))
    starts = sorted(request.start for request in world.ledger("search"))
    assert len(starts) == 10 and starts[-1] - starts[0] >= 0.9


def test_two_workers_keep_to_a_hosts_connections_and_fetch_each_page_once(fleet, world):
    urls = [world.add_page(f"/{n}", f"<p>{'The ferry sailed. ' * 30}</p>") for n in range(6)]
    with world.script("page", lambda request: Reply(delay=0.3)), ThreadPoolExecutor(12) as threads:
        assert all(threads.map(lambda url: fetch(fleet, url)["success"], urls * 2))
    requests = world.ledger("page")
    assert (len(requests), len(world.ledger("robots"))) == (6, 1)
    assert max(sum(other.start <= one.start < other.end for other in requests) for one in requests) == 2


def test_a_dead_key_is_set_aside_and_providers_merge(fleet, world, provider):
    for _ in range(4):
        assert {result["provider"] for result in search(fleet, merge=True)["results"]} == {
            "searxng",
            "tavily",
        }
    assert [request.headers["authorization"] for request in provider.requests].count("Bearer revoked") == 1


def test_doctor_says_how_to_mend_each_failure(fleet, world):
    with world.script("search", lambda request: Reply(403)):
        result = doctor(fleet)
    failed = {line.split()[1]: line for line in result.stdout.splitlines() if line.startswith("FAIL")}
    mends = {
        "search:searxng": "search.formats",
        "reader:jina": "JINA_API_KEY",
        "browser": "playwright install",
    }
    assert result.returncode == 1 and failed.keys() == mends.keys()
    assert all(words in failed[target] for target, words in mends.items())
