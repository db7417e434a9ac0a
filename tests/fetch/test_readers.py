"""One contract for every reader service, against a local server that gives its documented replies."""

import pytest

from citewell.errors import Refused
from citewell.settings import Settings
from citewell.settings.sources import READERS
from tests.fetch.harness import ALLOWED, FORBIDDEN, TEXT, Reply, redirect

KEY = "key-0123456789"


def page(name, text=TEXT, status=200):
    about = {"title": "The ferry"}
    warning = {"warning": f"Target URL returned error {status}"} if status != 200 else {}
    return {
        "firecrawl": {
            "success": True,
            "data": {"markdown": text, "metadata": {**about, "statusCode": status}},
        },
        "crawl4ai": {
            "results": [
                {
                    "success": True,
                    "status_code": status,
                    "metadata": about,
                    "markdown": {"raw_markdown": text},
                }
            ]
        },
        "jina": {"code": 200, "data": {**about, "content": text, **warning}},
        "deepseek": {**about, "content": text}
        if status == 200
        else Reply({"error": {"message": "No content"}}, 404),
    }[name]


def set_up(bench, *names, **more):
    servers = [bench.serve("127.0.0.1") for _ in names]
    for name, server in zip(names, servers, strict=True):
        more |= {Settings.variable(f"{name}_url"): server.url, Settings.variable(f"{name}_api_key"): KEY}
    bench.configure(CITEWELL_BROWSER_PAGES="0", **more)
    return servers


@pytest.fixture
def blocked(bench):
    return bench.serve().add("/a", Reply(status=403))


@pytest.mark.parametrize("name", READERS)
def test_a_blocked_page_is_read(bench, blocked, name):
    (reader,) = set_up(bench, name)
    reader.add("*", page(name))
    read = bench.read(blocked)
    assert (read.method, read.page.title, read.page.text, read.page.url) == (name, "The ferry", TEXT, blocked)
    (request,) = reader.requests
    paths = {
        "firecrawl": "/v2/scrape",
        "crawl4ai": "/crawl",
        "jina": f"/{blocked}",
        "deepseek": "/v1/tools/fetch",
    }
    assert request.path == paths[name] and blocked in f"{request.json} {request.path}"
    assert request.headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("name", READERS)
def test_every_failure_is_the_pages_reason_and_never_its_text(bench, blocked, name):
    (reader,) = set_up(bench, name)
    for reply, words in [
        (page(name, ""), "could not read"),
        (page(name, "Please verify you are a human to continue."), "challenge"),
        (page(name, status=404), "could not read"),
        (Reply({"error": f"Bad key {KEY}"}, 401), Settings.variable(f"{name}_api_key")),
        (Reply(status=402), "no credit"),
        (Reply({"error": f"Not with {KEY}"}, 400), "400"),
        (Reply(status=429, headers={"Retry-After": "600"}), "429"),
        (Reply(status=503), "503"),
        ("<html>Sign in</html>", "usual form"),
        ({}, "usual form"),
    ]:
        reader.add("*", reply)
        with pytest.raises(Refused, match=f"site answered 403.*{words}") as caught:
            bench.read(blocked)
        assert KEY not in caught.value.message


def test_readers_are_tried_in_the_operators_order(bench, blocked):
    firecrawl, jina, deepseek = set_up(
        bench, "firecrawl", "jina", "deepseek", CITEWELL_READERS="deepseek, Jina, firecrawl"
    )
    deepseek.add("*", Reply(status=504))
    jina.add(
        "*",
        lambda _: (
            Reply(status=429, headers={"Retry-After": "0.1"}) if len(jina.requests) == 1 else page("jina")
        ),
    )
    assert bench.read(blocked, fresh=True).method == "jina"
    assert (len(deepseek.requests), firecrawl.requests, jina.requests[-1].headers["x-no-cache"]) == (
        1,
        [],
        "true",
    )


def test_what_is_private_barred_or_gone_never_goes_to_a_reader(bench):
    site, inside, secret = bench.serve(), bench.serve(ALLOWED), bench.serve(FORBIDDEN)
    (reader,) = set_up(bench, "jina")
    site.add("/robots.txt", "User-agent: *\nDisallow: /no")
    private = inside.add("/a", Reply(status=403))
    onward = [private, secret.url, f"{site.url}/no", f"{site.url}/missing"]
    for url in [*onward, *(site.add(f"/go{n}", redirect(url)) for n, url in enumerate(onward))]:
        with pytest.raises(Refused):
            bench.read(url)
    assert reader.requests == []
