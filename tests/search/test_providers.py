"""One contract for every search adapter, against a local server that gives the documented replies."""

from datetime import date

import pytest

from citewell.errors import KeyRejected, RateLimited, Refused, TimedOut, Unavailable
from citewell.settings import Settings
from citewell_worker.search import service
from citewell_worker.search.hits import SearchRequest
from tests.fetch.harness import Reply

KEY = "key-0123456789"
URL, DAY = "https://a.test/ferry", "2025-03-04"
SERVED = [name for name in service.NAMES if name != "ddgs"]
KEYED = [name for name in SERVED if Settings.variable(f"{name}_api_key")]
BEARER = ("authorization", f"Bearer {KEY}")
PATHS = {
    "deepseek": "/v1/tools/search",
    "brave": "/res/v1/web/search",
    "bocha": "/v1/web-search",
    "wikipedia": "/w/api.php",
    "arxiv": "/api/query",
    "dify": "/v1/datasets/set-1/retrieve",
}
KEY_HEADERS = {
    "exa": ("x-api-key", KEY),
    "serper": ("x-api-key", KEY),
    "brave": ("x-subscription-token", KEY),
}


def row(name, url=URL, title="The ferry", text="It sailed daily", day=DAY):
    named = {"url": url, "title": title}
    return {
        "searxng": {**named, "content": text, "publishedDate": f"{day}T00:00:00", "score": 4.5},
        "tavily": {**named, "content": text, "published_date": day, "score": 0.8, "raw_content": None},
        "deepseek": {
            **named,
            "snippet": text,
            "content": "",
            "date": day,
            "authority": -1,
            "site_name": None,
        },
        "exa": {**named, "text": text, "publishedDate": f"{day}T00:00:00.000Z"},
        "perplexity": {**named, "snippet": text, "date": day},
        "brave": {**named, "description": text, "page_age": f"{day}T10:00:00"},
        "bocha": {"url": url, "name": title, "summary": text, "datePublished": f"{day}T10:00:00+08:00"},
        "serper": {
            "link": url,
            "title": title,
            "snippet": text,
            "date": f"{date.fromisoformat(day):%b %d, %Y}",
        },
        "wikipedia": {
            "title": title,
            "snippet": f'<span class="searchmatch">{text}</span>',
            "timestamp": day,
        },
        "arxiv": f"<entry><id>{url}</id><title>{title}</title><summary>{text}</summary>"
        f"<published>{day}T00:00:00Z</published></entry>",
        "dify": {
            "score": None,
            "segment": {"id": title, "content": text, "document": {"id": "d", "name": title}},
        },
    }[name]


def reply(name, rows):
    if name == "arxiv":
        return f'<feed xmlns="http://www.w3.org/2005/Atom">{"".join(rows)}</feed>'
    return {
        "brave": {"type": "search", "query": {}} | ({"web": {"results": rows}} if rows else {}),
        "bocha": {"code": 200, "data": {"webPages": {"value": rows}} if rows else {}},
        "serper": {"organic": rows},
        "wikipedia": {"query": {"search": rows}},
        "dify": {"records": rows},
    }.get(name, {"results": rows})


@pytest.fixture
def ask(bench):
    server = bench.serve("127.0.0.1")

    def ask(name, answer, query="ferry", **request):
        values = {Settings.variable(f"{name}_url"): server.url, "DIFY_DATASET_ID": "set-1"}
        bench.configure(**values, **({Settings.variable(f"{name}_api_key"): KEY} if name in KEYED else {}))
        server.add("*", answer)
        chain = ["dify:set-1" if name == "dify" else name]
        request = SearchRequest(query, fresh=True, **request)
        return bench.wait(bench.step(lambda attempt: service.search(attempt, request, chain)))

    def sent(name, *arguments, **request):
        ask(name, reply(name, []), *arguments, **request)
        return server.requests[-1].json or server.requests[-1].params

    ask.server, ask.sent = server, sent
    return ask


@pytest.mark.parametrize("name", SERVED)
def test_success_and_no_results(ask, name):
    (hit,) = ask(name, reply(name, [row(name)]))
    assert (hit.title, hit.snippet, hit.provider, hit.private) == (
        "The ferry",
        "It sailed daily",
        name,
        name == "dify",
    )
    assert 0 < hit.score <= 1 and hit.site and hit.authority is None
    assert hit.published_at == (None if name == "dify" else date(2025, 3, 4))
    own_urls = {"wikipedia": f"{ask.server.url}/wiki/The_ferry", "dify": "dify://set-1/d/The ferry"}
    assert hit.url == own_urls.get(name, URL)
    (request,) = ask.server.requests
    assert request.path == PATHS.get(name, "/search")
    header, value = KEY_HEADERS.get(name, BEARER)
    assert request.headers[header] == (value if name in KEYED else None)
    assert ask(name, reply(name, [])) == []


@pytest.mark.parametrize("name", SERVED)
def test_each_class_of_error(ask, name, monkeypatch):
    label = service.provider_of(name).label
    for answer, kind, code in [
        (
            Reply({"error": f"Wrong key {KEY}"}, 401),
            *((KeyRejected, "bad_key") if name in KEYED else (Refused, "bad_setting")),
        ),
        (Reply(status=402), KeyRejected, "out_of_credit"),
        (
            Reply({"error": {"message": "Bad query" + f" from {KEY}" * (name in KEYED)}}, 400),
            Refused,
            "refused",
        ),
        (Reply(status=404), Refused, "bad_setting"),
        (Reply(status=503), Unavailable, "unavailable"),
        ("<html><body>Sign in to the network</body></html>", Unavailable, "bad_reply"),
        ({}, Unavailable, "bad_reply"),
        ([], Unavailable, "bad_reply"),
        ({"results": None, "organic": {}, "records": "none", "data": None}, Unavailable, "bad_reply"),
        (Reply(status=429, headers={"Retry-After": "7"}), RateLimited, "rate_limited"),
    ]:
        with pytest.raises(kind, match=label) as caught:
            ask(name, answer)
        assert caught.value.code == code and KEY not in caught.value.message
        assert code != "bad_key" or Settings.variable(f"{name}_api_key") in caught.value.message
    assert caught.value.retry_after_seconds == 7
    monkeypatch.setattr(service, "_CALL_SECONDS", 0.05)
    with pytest.raises(TimedOut, match=label):
        ask(name, Reply(delay=30))


@pytest.mark.parametrize(
    ("name", "answer", "code", "words"),
    [
        ("searxng", Reply(status=403), "bad_setting", "search.formats"),
        ("searxng", {"results": [], "unresponsive_engines": [["bing", "超时"]]}, "unavailable", "bing"),
        ("tavily", Reply({"detail": {"error": "Forbidden"}}, 403), "bad_key", "TAVILY_API_KEY"),
        ("tavily", Reply(status=432), "out_of_credit", "TAVILY_API_KEY"),
        ("tavily", Reply(status=433), "out_of_credit", "TAVILY_API_KEY"),
        ("deepseek", Reply({"error": {"message": "Against policy"}}, 403), "refused", "Against policy"),
        ("deepseek", Reply({"error": {"message": "No content"}}, 404), "no_results", "No content"),
        ("exa", Reply({"tag": "API_KEY_BUDGET_EXCEEDED"}, 403), "out_of_credit", "EXA_API_KEY"),
        ("perplexity", Reply({"error": {"type": "insufficient_quota"}}, 401), "out_of_credit", "credit"),
        ("brave", Reply({"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}, 422), "bad_key", "BRAVE_API_KEY"),
        ("brave", Reply({"error": {"code": "VALIDATION", "detail": "Bad q"}}, 422), "refused", "Bad q"),
        ("brave", Reply({"error": {"code": "QUOTA_LIMITED"}}, 429), "out_of_credit", "credit"),
        ("brave", Reply({"error": {"code": "RATE_LIMITED"}}, 429), "rate_limited", "429"),
        ("bocha", Reply(status=403), "out_of_credit", "BOCHA_API_KEY"),
        ("bocha", {"code": "403", "msg": "余额不足"}, "out_of_credit", "BOCHA_API_KEY"),
        ("bocha", {"code": 500, "message": "内部错误"}, "unavailable", "内部错误"),
        ("serper", Reply(status=403), "bad_key", "SERPER_API_KEY"),
        ("serper", Reply({"message": "Not enough credits"}, 400), "out_of_credit", "credit"),
        ("serper", Reply({"message": "Query not allowed"}, 400), "refused", "not allowed"),
        (
            "wikipedia",
            {"error": {"code": "cirrussearch-too-busy-error", "info": "Busy"}},
            "unavailable",
            "Busy",
        ),
        ("wikipedia", {"error": {"code": "badvalue", "info": "Bad value"}}, "refused", "Bad value"),
        ("arxiv", reply("arxiv", [row("arxiv", title="Error", text="malformed")]), "refused", "malformed"),
        ("dify", Reply({"message": "You have reached the rate limit"}, 403), "rate_limited", "rate limit"),
        ("dify", Reply({"message": "Dataset api access is not enabled"}, 403), "bad_setting", "API access"),
        ("dify", Reply({"code": "dataset_not_initialized"}, 400), "unavailable", "indexing"),
        ("dify", Reply({"code": "provider_quota_exceeded"}, 400), "bad_setting", "embedding"),
    ],
)
def test_a_providers_own_ways_of_failing(ask, name, answer, code, words):
    with pytest.raises(Exception, match=words) as caught:
        ask(name, answer)
    assert caught.value.code == code


@pytest.mark.parametrize("name", SERVED)
def test_operators_hold_even_if_the_provider_ignores_them(ask, name):
    rows = [
        row(name),
        row(name, "https://a.test/1", "Cargo ferry"),
        row(name, "https://a.test/2", "渡轮每天航行的历史", "渡轮每天往返于两岸之间 sailed daily"),
    ]
    operators = '"sailed daily" -cargo lang:en after:2025-01-01 before:2025-12-31'
    if name != "dify":
        rows += [
            row(name, "https://a.test/3", "Old", day="2024-12-31"),
            row(name, "https://a.test/4", "New", day="2026-01-01"),
        ]
    if name not in ("dify", "wikipedia"):
        rows += [row(name, "https://shop.a.test/"), row(name, "https://nota.test/")]
        operators += " site:a.test -site:shop.a.test"
    if service.provider_of(name).phrases != "exact":
        rows.append(row(name, "https://a.test/5", "Loose", "Daily it sailed"))
    assert [hit.title for hit in ask(name, reply(name, rows), f"ferry {operators}")] == ["The ferry"]


IN_QUERY = 'ferry "the sound" site:a.test -cargo -site:b.test'
TRANSLATED = {
    "searxng": {"q": IN_QUERY, "language": "zh-CN", "format": "json"},
    "tavily": {
        "include_domains": ["a.test"],
        "exclude_domains": ["b.test"],
        "start_date": "2025-01-02",
        "end_date": DAY,
    },
    "deepseek": {
        "query": f'ferry "the sound" site:a.test lang:zh after:2025-01-02 before:{DAY} -cargo -site:b.test'
    },
    "exa": {"includeDomains": ["a.test"], "startPublishedDate": "2025-01-02T00:00:00.000Z"},
    "perplexity": {
        "search_domain_filter": ["a.test"],
        "search_after_date_filter": "1/2/2025",
        "search_language_filter": ["zh"],
    },
    "brave": {
        "q": IN_QUERY,
        "search_lang": "zh-hans",
        "freshness": f"2025-01-02to{DAY}",
        "text_decorations": "false",
    },
    "bocha": {"include": "a.test", "exclude": "b.test", "freshness": f"2025-01-02..{DAY}"},
    "serper": {
        "q": f'ferry "the sound" site:a.test after:2025-01-02 before:{DAY} -cargo -site:b.test',
        "hl": "zh-cn",
    },
    "wikipedia": {"srsearch": 'ferry "the sound" -cargo'},
    "arxiv": {
        "search_query": 'all:"ferry" AND all:"the sound" AND '
        'submittedDate:[202501020000 TO 202503042359] ANDNOT all:"cargo"'
    },
    "dify": {"query": "ferry the sound"},
}


@pytest.mark.parametrize("name", SERVED)
def test_operators_are_translated(ask, name):
    sent = ask.sent(name, f"{IN_QUERY} lang:zh after:2025-01-02 before:{DAY}")
    assert {field: sent.get(field) for field in TRANSLATED[name]} == TRANSLATED[name]


@pytest.mark.parametrize(
    ("name", "limit"), [("deepseek", 128), ("brave", 400), ("tavily", 399), ("dify", 250)]
)
def test_a_long_query_is_shortened_at_a_word_and_keeps_its_operators(ask, name, limit):
    sent = ask.sent(name, "harbourmaster " * 200 + "site:a.test", question="问" * 300, count=99)
    words = (sent.get("q") or sent["query"]).split()
    assert limit - 15 < len(" ".join(words)) <= limit
    assert set(words) == {"harbourmaster", *(["site:a.test"] if name in ("deepseek", "brave") else [])}
    assert len(sent.get("ori_question", "")) <= 128 and int(sent.get("count", 0)) <= 50


def test_a_site_alone_is_a_query(ask):
    assert ask.sent("tavily", "site:a.test")["query"] == "a.test"


def test_searxng_is_sent_no_commands_and_a_jobs_options(ask):
    sent = ask.sent("searxng", "!!g :fr <3 ferry", options={"searxng": {"engines": ["a", "b"]}})
    assert (sent["q"], sent["engines"]) == ("g fr 3 ferry", "a,b")


def test_a_hit_scored_zero_stays_below_the_others(ask):
    rows = [row("deepseek") | {"url": f"https://a.test/{n}", "rerank_score": n} for n in (1.5, 0)]
    assert [hit.score for hit in ask("deepseek", {"results": rows})] == [0.5, 0]


def test_text_site_name_and_authority_are_kept(ask):
    full = row("deepseek") | {
        "content": "![](/a.png)[Whole](/b)\0",
        "site_name": "港报",
        "authority": 0,
        "rerank_score": 1.5,
    }
    (hit,) = ask("deepseek", {"results": [full, {"url": "javascript:alert(1)"}, {"url": None}]})
    assert (hit.text, hit.site, hit.authority, hit.score) == ("Whole", "港报", 0, 0.5)
    assert ask("exa", {"results": [row("exa", text="Please verify you are a human.")]})[0].text is None
    assert ask("exa", {"results": [row("exa", text="x" * 50_000)]})[0].text is None


def test_ddgs_at_its_library_boundary(bench, monkeypatch):
    from ddgs.ddgs import DDGS
    from ddgs.exceptions import DDGSException, TimeoutException

    calls = []

    def search(answer):
        def text(self, query, **arguments):
            calls.append((query, arguments["region"]))
            if isinstance(answer, Exception):
                raise answer
            return answer

        monkeypatch.setattr(DDGS, "text", text)
        request = SearchRequest("渡轮 site:a.test", fresh=True)
        return bench.wait(bench.step(lambda attempt: service.search(attempt, request, ["ddgs"])))

    hits = search([{"href": url, "title": "渡轮", "body": "每天"} for url in (URL, "https://b.test/")])
    assert ([hit.url for hit in hits], calls) == ([URL], [("渡轮 site:a.test", "cn-zh")])
    for error, kind in [
        (DDGSException("No results found."), Refused),
        (TimeoutException(), TimedOut),
        (DDGSException("x"), Unavailable),
    ]:
        with pytest.raises(kind, match="SEARXNG_URL"):
            search(error)
