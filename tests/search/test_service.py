from datetime import date

import pytest

from citewell.errors import Invalid, KeyRejected, RateLimited, Unavailable
from citewell.settings import load_settings
from citewell_worker.search import service
from citewell_worker.search.hits import SearchRequest
from citewell_worker.search.provider import day, today
from tests.fetch.harness import Reply

FOUND = {"results": [{"url": f"https://{name}.test/", "title": name, "content": name} for name in "ab"]}


@pytest.fixture
def two(bench):
    searxng, tavily = bench.serve("127.0.0.1"), bench.serve("127.0.0.1")
    bench.configure(SEARXNG_URL=f"{searxng.url}/search", TAVILY_BASE_URL=tavily.url, TAVILY_API_KEY="tvly-1")
    searxng.add("/search", FOUND)
    tavily.add("/search", FOUND)
    return searxng, tavily


def searching(bench, chain=("searxng", "tavily"), owner="alice", **request):
    return bench.step(
        lambda attempt: service.search(attempt, SearchRequest("ferry", **request), chain), owner
    )


def test_results_are_cached_and_asked_for_once(bench, two):
    two[0].add("/search", Reply(FOUND, delay=0.3))
    found = bench.together([searching(bench, owner=f"key{n}") for n in range(5)])
    assert found == [bench.wait(searching(bench))] * 5 and len(two[0].requests) == 1
    for other in ({"fresh": True}, {"language": "de"}, {"options": {"searxng": {"safesearch": 2}}}):
        bench.wait(searching(bench, **other))
    assert (len(two[0].requests), two[1].requests) == (4, [])


def test_a_new_blocklist_applies_to_cached_results(bench, two):
    assert len(bench.wait(searching(bench))) == 2
    bench.settings = bench.settings.model_copy(update={"blocklist": ("a.test",)})
    assert [hit.title for hit in bench.wait(searching(bench))] == ["b"]


def test_difys_results_are_never_cached(bench):
    dify = bench.serve("127.0.0.1")
    dify.add(
        "*",
        {"records": [{"segment": {"id": "s", "content": "Secret", "document": {"id": "d", "name": "n"}}}]},
    )
    bench.configure(DIFY_BASE_URL=f"{dify.url}/v1", DIFY_API_KEY="k", DIFY_DATASET_ID="one")
    (chain,) = bench.settings.knowledge_chains([])
    assert bench.wait(searching(bench, chain))[0].text == "Secret"
    assert dify.requests[0].path == "/v1/datasets/one/retrieve"
    assert bench.store.call(lambda tx: tx.value("SELECT count(*) FROM cache")) == 0


@pytest.mark.parametrize(
    ("answer", "tries"),
    [
        ({"results": [], "unresponsive_engines": [["bing", "timeout"]]}, 2),
        (Reply(status=403), 1),
        (Reply(status=429, headers={"Retry-After": "0"}), 4),
        (Reply(status=429, headers={"Retry-After": "3600"}), 1),
    ],
)
def test_a_failing_provider_gives_way_to_the_next(bench, two, answer, tries):
    two[0].add("/search", answer)
    assert bench.wait(searching(bench))[0].provider == "tavily"
    assert len(two[0].requests) == tries


def test_a_lone_rate_limit_is_left_to_the_engine_and_a_provider_that_is_down_is_skipped(bench, two):
    two[0].add("/search", Reply(status=429))
    with pytest.raises(RateLimited, match="limiter"):
        bench.wait(searching(bench, ["searxng"]))
    bench.down.add("search:searxng")
    assert bench.wait(searching(bench))[0].provider == "tavily"
    assert len(two[0].requests) == 1


@pytest.mark.parametrize(("status", "kind"), [(403, KeyRejected), (500, Unavailable)])
def test_when_all_fail_each_reason_is_given(bench, two, status, kind):
    two[0].add("/search", Reply(status=status))
    two[1].add("/search", Reply(status=401))
    with pytest.raises(kind, match=r"SearXNG.*TAVILY_API_KEY"):
        bench.wait(searching(bench))


def test_an_outage_is_not_hidden_by_a_fallback_that_finds_nothing(bench, two):
    two[0].add("/search", Reply(status=500))
    two[1].add("/search", {"results": []})
    with pytest.raises(Unavailable, match="SearXNG answered 500"):
        bench.wait(searching(bench))


def test_providers_go_through_the_proxy(bench):
    proxy = bench.serve("127.0.0.1")
    proxy.add("*", FOUND)
    bench.configure(SEARXNG_URL="http://search.test", CITEWELL_PROXY=proxy.url)
    assert len(bench.wait(searching(bench, ["searxng"]))) == 2
    assert proxy.requests[0].target.startswith("http://search.test/search?")


def test_keyless_search_serves_only_when_nothing_is_set_up():
    assert load_settings({}).web_chains([], merge=False) == [["ddgs", "wikipedia"]]
    values = {"SEARXNG_URL": "http://searxng", "EXA_API_KEY": "a,b"}
    assert load_settings(values).web_chains([], merge=False) == [["searxng", "exa"]]
    assert load_settings(values).web_chains(["Exa", "arxiv"], merge=True) == [["exa"], ["arxiv"]]
    for listed, name in [("", "tavily"), ("", "google"), ("", "dify"), ("exa,searxng", "ddgs")]:
        with pytest.raises(Invalid, match=name):
            load_settings(values | {"CITEWELL_SEARCH_PROVIDERS": listed}).web_chains([name], merge=True)


@pytest.mark.parametrize(
    "options",
    [
        {"google": {}},
        {"tavily": {"api_key": "x"}},
        {"dify": {"dataset": "x"}},
        {"exa": {"type": 5}},
        {"ddgs": {"region": "a-b.test/"}},
    ],
)
def test_only_listed_options_are_accepted(options):
    with pytest.raises(Invalid, match="provider_options"):
        service.check_options(options)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("SEARXNG_URL", "localhost:8080", "SEARXNG_URL.*http://"),
        ("CITEWELL_ALLOW_NETWORKS", "10.0.0.0/8, office", "CITEWELL_ALLOW_NETWORKS"),
        ("CITEWELL_PROXY", "me:secret@proxy", "CITEWELL_PROXY"),
        ("CITEWELL_SEARCH_PROVIDERS", "tavily", "TAVILY_API_KEY"),
        ("CITEWELL_READERS", "scraper", "firecrawl"),
    ],
)
def test_a_bad_setting_is_named(name, value, words):
    with pytest.raises(Invalid, match=words) as caught:
        load_settings({name: value})
    assert "secret" not in caught.value.message


def test_dates_as_providers_write_them():
    written = ["2025-03-04T10:00:00+08:00", "Tue, 04 Mar 2025 10:00:00 GMT", "Mar 4, 2025", "2025年3月4日"]
    assert {day(text) for text in written} == {date(2025, 3, 4)}
    assert (today() - day("2 weeks ago")).days == 14
    assert [day(text) for text in (None, "soon", "2025-13-40")] == [None] * 3
