import random
from datetime import date
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from citewell_worker.search.hits import SearchRequest
from citewell_worker.search.query import Operator, Query, of_request, parse
from citewell_worker.search.urls import allowed, canonical, site

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
segments = st.lists(st.text("abZ9-_~渡é ", min_size=1, max_size=5).map(lambda text: f"x{text}x"), max_size=3)
pairs = st.dictionaries(st.text("pqr", min_size=1, max_size=2), st.text("abZ9渡", max_size=3), max_size=3)
scraps = st.lists(
    st.sampled_from([*"/.%?&=#!:@[] 渡\0\ud800A", "www.", "..", "%2e", "%25", "%4", "1", "utm_a", "ß"])
)


def address(path, query, start="https://a.test"):
    return f"{start}/{'/'.join(path)}?{'&'.join(f'{name}={value}' for name, value in query)}"


@seeded
@given(scraps.map("".join), st.sampled_from(["", "http://", "https://a.test/"]))
def test_canonical_never_fails_and_is_its_own_canonical(text, start):
    url = start + text
    assert canonical(canonical(url)) == canonical(url)
    assert site(canonical(url)) == site(url)


@seeded
@given(segments, pairs)
def test_spellings_of_one_page_agree(path, query):
    escaped = ["".join(f"%{byte:02x}" for byte in part.encode()) for part in path]
    tracked = [("utm_source", "x"), *reversed(query.items())]
    other = address(["old", "..", *escaped, ""], tracked, "HTTP://WWW.A.test.:80") + "#top"
    assert canonical(other) == canonical(address(path, query.items()))


@seeded
@given(segments, pairs, segments, pairs)
def test_different_pages_stay_different(path, query, other_path, other_query):
    is_same = canonical(address(path, query.items())) == canonical(address(other_path, other_query.items()))
    assert is_same == ((path, query) == (other_path, other_query))


def test_what_tells_pages_apart_is_kept():
    ends = [
        "/A",
        "/a",
        "/a%2Fb",
        "/a/b",
        ":8080/a",
        "/#/one",
        "/#/two",
        "/?a=1&a=2",
        "/?a=2&a=1",
        "/?ref=main",
    ]
    assert len({canonical(f"https://a.test{end}") for end in ends}) == len(ends)


def test_domains_match_at_a_dot():
    urls = [
        "https://www.a.test/x",
        "http://b.a.test",
        "https://nota.test",
        "https://a.test.b.test",
        "https://a.test@b.test",
    ]
    assert [allowed(url, ["a.test"]) for url in urls] == [True, True, False, False, False]
    assert not allowed("https://例子.test./", exclude=["xn--fsqu00a.test"])
    assert allowed("https://a.test/docs/1", ["a.test/docs"]) and not allowed(
        "https://a.test/blog", ["a.test/docs"]
    )


def test_operators_are_read_as_people_type_them():
    text = "渡轮 “每天 航行” (SITE:https://www.A.test/docs/ OR site：b.test)"
    text += ' -site:c.test -货 -"old news" lang:zh,en after:2025 before:2025/3/4'
    assert parse(text) == Query(
        [("渡轮", False), ("每天 航行", True)],
        ["货", "old news"],
        ["a.test/docs", "b.test"],
        ["c.test"],
        ["zh", "en"],
        date(2025, 1, 1),
        date(2025, 3, 4),
    )


@pytest.mark.parametrize(
    "text", ["git --force", "rm -r", "-5 degrees", "e-mail", "after:lunch", "site:", "before:2025-13-01"]
)
def test_what_only_looks_like_an_operator_is_a_word(text):
    assert parse(text) == Query([(word, False) for word in text.split()])


def test_inches_are_not_a_phrase():
    assert [
        parse(text).phrases
        for text in ('13" or 15" laptop', '"PostgreSQL 17" notes', '"Ultra 9" on 15" laptops')
    ] == [[], ["PostgreSQL 17"], ["Ultra 9"]]


def test_a_query_cannot_widen_the_requests_limits():
    def limited(text):
        return of_request(SearchRequest(text, include_domains=["a.test", "b.test"], after=date(2025, 1, 1)))

    assert limited("x site:c.test").sites == limited("x site:test").sites == ["a.test", "b.test"]
    assert limited("x site:docs.a.test site:c.test").sites == ["docs.a.test"]
    assert limited("x after:2020").after == date(2025, 1, 1)


def test_fuzzed_queries_parse_and_fit():
    dice = random.Random(5)
    pieces = [
        *' "-:,()“”/.\0\n\ud800',
        *[" "] * 8,
        "site:",
        "-site:",
        "lang:",
        "after:",
        "before:",
        "OR",
        "a.test",
    ]
    pieces += ["2025", "-01", "zh", "ferry", "渡轮" * 40, "٣", "²", "0000", "http://", "[", "x" * 70]
    for _ in range(5000):
        query = parse("".join(dice.choices(pieces, k=dice.randrange(40))))
        max_chars, max_words = dice.choice([128, 400]), dice.choice([5, 50])
        text = query.text(get_args(Operator), max_chars=max_chars, max_words=max_words)
        assert len(text.encode().decode()) <= max_chars and len(text.split()) <= max_words
        assert text or not query.parts
        assert text.count('"') % 2 == 0
        assert all(site(f"http://{place}") for place in query.sites + query.not_sites)
