import asyncio
import gzip
import itertools
import time
import tracemalloc

import pytest

from citewell.errors import Refused, TimedOut, Unavailable
from citewell.store import cache, pages
from citewell_worker.parsing import Parser
from tests.fetch.harness import ALLOWED, TEXT, Reply, article, redirect
from tests.world.pdf import pdf


def refusal(bench, url):
    with pytest.raises(Refused) as caught:
        bench.read(url)
    return caught.value.code


def slowly(chunks, seconds):
    for chunk in chunks:
        time.sleep(seconds)
        yield chunk


def test_a_page_is_stored_and_then_comes_from_the_cache(bench):
    site = bench.serve()
    url = site.add("/a", article())
    first = bench.read(url)
    assert (first.method, first.page.title, first.page.text) == ("http", "The ferry", TEXT)
    assert site.requests[-1].headers["user-agent"].startswith("Citewell/")
    again = bench.read(f"{url}?utm_source=x#top", owner="bob")
    assert (again.method, again.page.id, site.count("/a")) == ("cache", first.page.id, 1)
    assert bench.read(url, fresh=True).page.id != first.page.id
    bench.configure(CITEWELL_PAGE_CACHE_SECONDS="0")
    assert bench.read(url).method == "http"
    assert bench.store.call(pages.load, [first.page.id])[0].text == TEXT


def test_a_private_page_is_cached_for_its_owner_alone(bench):
    inside, outside = bench.serve(ALLOWED), bench.serve()
    for url in (inside.add("/a", article()), outside.add("/go", redirect(inside.add("/b", article())))):
        alice, bob = bench.read(url), bench.read(url, owner="bob")
        assert (alice.private, bob.method, bench.read(url).page.id) == (True, "http", alice.page.id)
        owner = bench.store.call(
            lambda tx, id: tx.value("SELECT owner FROM pages WHERE id = %s", (id,)), bob.page.id
        )
        assert owner == "bob"


def test_waiting_for_another_owners_fetch_does_not_share_a_private_page(bench):
    inside = bench.serve(ALLOWED).add("/a", Reply(article(), delay=0.1))
    url = bench.serve().add("/go", redirect(inside))
    alice, bob = bench.together([bench.reading(url), bench.reading(url, owner="bob")])
    assert alice.page.id != bob.page.id


@pytest.mark.parametrize("options", [{}, {"fresh": True}])
def test_steps_that_want_one_page_at_once_fetch_it_once(bench, options):
    site = bench.serve()
    url = site.add("/a", Reply(article(), delay=1))
    reads = bench.together([bench.reading(url, owner=f"key{n}", **options) for n in range(20)])
    assert len({read.page.id for read in reads}) == 1
    assert (site.count("/a"), site.count("/robots.txt")) == (1, 1)


def test_a_failure_reaches_those_waiting_and_is_not_kept(bench):
    site = bench.serve()
    url = site.add("/a", Reply(status=500, delay=0.7))
    assert {type(error) for error in bench.together([bench.reading(url) for _ in range(5)])} == {Unavailable}
    assert site.count("/a") == 2
    site.add("/a", article())
    assert bench.read(url).method == "http"


@pytest.mark.parametrize("path", ["/a", "/robots.txt"])
@pytest.mark.parametrize(
    "fault", [Reply(status=502), Reply(iter([b"<p>Cut"]), headers={"Content-Length": 99})], ids=["502", "cut"]
)
def test_a_passing_fault_is_tried_once_more(bench, path, fault):
    site = bench.serve()
    url = site.add("/a", article())
    site.add(path, lambda request: fault if site.count(path) == 1 else article())
    assert bench.read(url).method == "http"
    assert site.count(path) == 2


@pytest.mark.parametrize("reply", [Reply(status=504), Reply(delay=30)], ids=["504", "silent"])
def test_a_time_out_is_not_tried_again(bench, reply):
    bench.configure(CITEWELL_FETCH_SECONDS="1")
    site = bench.serve()
    with pytest.raises(TimedOut):
        bench.read(site.add("/a", reply))
    assert site.count("/a") == 1


def test_a_busy_site_is_not_asked_again_before_it_says(bench):
    site = bench.serve()
    busy = Reply(status=503, headers={"Retry-After": 1})
    bench.read(site.add("/a", lambda request: busy if site.count("/a") == 1 else article()))
    assert site.requests[-1].at - site.requests[-2].at >= 1


def test_another_step_takes_over_from_one_that_is_cancelled(bench):
    site = bench.serve()
    url = site.add("/a", lambda request: Reply(article(), delay=30 if site.count("/a") == 1 else 0))

    async def scenario():
        first = asyncio.create_task(bench.reading(url))
        while not site.count("/a"):
            await asyncio.sleep(0.01)
        second = asyncio.create_task(bench.reading(url))
        await asyncio.sleep(0.1)
        first.cancel()
        return await second

    assert bench.wait(scenario()).method == "http"


def test_old_entries_are_pruned(bench):
    site = bench.serve()
    old, new = (bench.read(site.add(path, article())).page.id for path in ("/old", "/new"))
    aged = "UPDATE cache SET expires_at = now() - interval '2 hours' WHERE page_id = %s"
    bench.store.call(lambda tx: tx.execute(aged, (old,)))
    assert bench.store.call(cache.prune) == [old]
    assert bench.read(f"{site.url}/new").page.id == new


@pytest.mark.parametrize(
    "reply", [Reply(delay=60), Reply(slowly(itertools.repeat(b"a"), 0.05))], ids=["hang", "drip"]
)
def test_a_silent_or_dripping_page_is_cut_and_reported_slow_first(bench, reply):
    bench.configure(CITEWELL_FETCH_SECONDS="0.6")
    told = []

    async def on_slow():
        told.append(True)

    with pytest.raises(TimedOut):
        bench.read(bench.serve().add("/a", reply), patience_seconds=0.2, on_slow=on_slow)
    assert told == [True]


def test_time_with_the_parser_is_not_the_pages(bench, monkeypatch):
    read = Parser.read

    async def slow_read(*arguments, **options):
        await asyncio.sleep(1.2)
        return await read(*arguments, **options)

    monkeypatch.setattr(Parser, "read", slow_read)
    assert (
        bench.read(bench.serve().add("/a", article()), patience_seconds=1, on_slow=pytest.fail).page.text
        == TEXT
    )


def test_a_20_mb_pdf_that_outlasts_the_deadline_but_keeps_coming_is_read(bench):
    bench.configure(CITEWELL_FETCH_SECONDS="1")
    small = pdf("Report", TEXT)
    data = small + b"%" + b" " * 20_000_000 + b"\n" + small[small.rindex(b"startxref") :]
    chunks = [data[start : start + 1_000_000] for start in range(0, len(data), 1_000_000)]
    page = bench.read(bench.serve().add("/download", Reply(slowly(chunks, 0.07)))).page
    assert "timber" in page.text and page.page_starts


def test_a_pdf_address_that_serves_html_is_read_as_html(bench):
    url = bench.serve().add("/a.pdf", Reply(article(), headers={"Content-Type": "application/pdf"}))
    assert bench.read(url).page.text == TEXT


def test_nul_bytes_and_lone_surrogates_are_stored_as_they_are_returned(bench):
    body = article(f"{TEXT} a\0b &#xD800; \ud800 end", "T\0", '<a href="/x\0">l\0</a>').encode(
        errors="surrogatepass"
    )
    page = bench.read(bench.serve().add("/a", body)).page
    assert bench.store.call(pages.load, [page.id])[0].text == page.text and page.text.endswith("end")


def test_gzip_is_unpacked_and_a_bomb_is_refused_in_bounded_memory(bench):
    site, packed = bench.serve(), {"Content-Encoding": "gzip"}
    assert (
        bench.read(site.add("/a", Reply(gzip.compress(article().encode()), headers=packed))).page.text == TEXT
    )
    bomb = site.add("/bomb", Reply(gzip.compress(bytes(150_000_000), 1), headers=packed))
    tracemalloc.start()
    try:
        assert refusal(bench, bomb) == "too_large"
        assert tracemalloc.get_traced_memory()[1] < 60_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Reply(status=404), "not_found"),
        (Reply(status=401), "refused"),
        (Reply(headers={"Content-Length": 10**9}), "too_large"),
        (Reply(b"x", headers={"Content-Type": "video/mp4"}), "unsupported"),
        (Reply(b"not gzip", headers={"Content-Encoding": "gzip"}), "broken"),
        (redirect("/a"), "blocked"),
        (redirect("http://a.test:port/"), "bad_url"),
        (Reply(status=429, headers={"Retry-After": "3600"}), "blocked"),
    ],
)
def test_each_failure_has_its_own_cause(bench, reply, code):
    assert refusal(bench, bench.serve().add("/a", reply)) == code


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("/Wiki/A b", "/Wiki/A%20b"),
        ("/渡轮", "/%E6%B8%A1%E8%BD%AE"),
        ("/a%2Fb/?z=1&a=%26", "/a%2Fb/?z=1&a=%26"),
    ],
)
def test_an_address_is_fetched_as_given(bench, given, sent):
    site = bench.serve()
    site.add("*", article())
    bench.read(site.url + given)
    assert site.requests[-1].target == sent


def test_cookies_follow_a_redirect_and_go_no_further(bench):
    site = bench.serve()
    url = site.add("/a", redirect(site.add("/b", article()), **{"Set-Cookie": "seen=1"}))
    assert bench.read(url).page.url == f"{site.url}/b"
    bench.read(site.add("/c", article()))
    assert [request.headers["cookie"] for request in site.requests[-2:]] == ["seen=1", None]


def test_a_short_429_is_waited_out(bench):
    site = bench.serve()
    url = site.add(
        "/a",
        lambda _: Reply(status=429, headers={"Retry-After": "0.1"}) if site.count("/a") == 1 else article(),
    )
    assert bench.read(url).method == "http"


def test_robots_is_obeyed_at_every_hop_and_fetched_once_for_the_fleet(bench):
    site = bench.serve()
    site.add("/robots.txt", "\ufeffUser-agent: citewell\nDisallow: /no\n\nUser-agent: *\nDisallow: /")
    assert refusal(bench, site.add("/no", article())) == "robots"
    bench.forget(keep=[Parser])
    assert refusal(bench, site.add("/go", redirect("/no"))) == "robots"
    assert [request.path for request in site.requests] == ["/robots.txt", "/go"]


def test_a_site_whose_robots_file_fails_is_not_read(bench):
    site = bench.serve()
    site.add("/robots.txt", Reply(status=503))
    with pytest.raises(Unavailable, match=r"robots\.txt"):
        bench.read(site.add("/a", article()))
    assert not site.count("/a")


def test_a_crawl_delay_spaces_the_pages(bench):
    site = bench.serve()
    site.add("/robots.txt", "User-agent: *\nCrawl-delay: 0.5")
    reads = bench.together([bench.reading(site.add(f"/{n}", article())) for n in range(3)])
    assert [read.method for read in reads] == ["http"] * 3
    assert site.requests[3].at - site.requests[0].at >= 1


def test_a_long_crawl_delay_leaves_pages_out_and_does_not_stall(bench):
    site = bench.serve()
    site.add("/robots.txt", "User-agent: *\nCrawl-delay: 600")
    assert bench.read(site.add("/a", article())).method == "http"
    assert refusal(bench, site.add("/b", article())) == "crawl_delay"
    assert not site.count("/b")
