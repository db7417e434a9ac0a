import pytest

from citewell_api.gate import MAX_BODY_BYTES, MAX_NESTING, MAX_VALUES
from tests.api.helpers import refusal

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({}, "topic"),
        ({"topic": " \u200b"}, "topic: must not be empty"),
        ({"topic": "A", "depth": "huge"}, "depth"),
        ({"topic": "A", "dept": "deep"}, "dept: there is no such field"),
        ({"topic": "A", "urls": ["file:///notes.txt"]}, "urls.0"),
        ({"topic": "A", "documents": ["doc_0"]}, "documents"),
        ({"topic": "A", "providers": ["altavista"]}, "providers"),
        ({"topic": "A", "after": "2026-02-01", "before": "2026-01-01"}, "`after`"),
        (["A"], "JSON object"),
    ],
)
def test_the_message_names_the_field(api, body, named):
    assert named in refusal(api.http.post("/v1/jobs", json=body), 422)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b'{"topic": ', "not valid JSON"),
        (b'{"topic": "\xff"}', "not valid JSON"),
        (b'{"topic": "\\ud83d"}', "topic"),
        (b'{"topic": "A", "\\ud83d": 1}', ""),
        (b'{"topic": "A", "max_cost": NaN}', "max_cost"),
        (b"[" * (MAX_NESTING + 1) + b"]" * (MAX_NESTING + 1), "nested"),
        (b"[" * 1_000_000, "nested"),
    ],
    ids=range(7),
)
def test_broken_json(api, body, named):
    assert named in refusal(api.http.post("/v1/jobs", content=body, headers=JSON), 422)


def test_a_forgotten_content_type_is_named(api):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert "Content-Type" in refusal(api.http.post("/v1/jobs", content='{"topic": "A"}', headers=form), 422)


def test_a_large_body_is_refused_with_or_without_its_length(api):
    body = b" " * (MAX_BODY_BYTES + 1)
    for headers in (JSON, {"Content-Type": "text/plain"}):
        for content in (body, iter([body])):
            assert "32 MB" in refusal(api.http.post("/v1/jobs", content=content, headers=headers), 413)


def test_other_size_limits(api):
    assert "values" in refusal(api.http.post("/v1/jobs", json={"topic": "A", "urls": [0] * MAX_VALUES}), 413)
    assert "1 MB" in refusal(api.http.post("/sign-in", content=b" " * (2**20 + 1)), 413)


def test_another_page_may_call_with_a_key_but_not_a_cookie(api):
    asking = {"Origin": "https://chat.example", "Access-Control-Request-Method": "POST"}
    allowed = api.http.options("/v1/chat/completions", headers=asking).headers
    assert allowed["access-control-allow-origin"] == "*"
    assert "access-control-allow-credentials" not in allowed
    assert "access-control-allow-origin" not in api.http.options("/sign-in", headers=asking).headers


def test_every_error_has_one_shape(api):
    refusal(api.http.get("/v1/nothing"), 404)
    refusal(api.http.get("/v1/jobs/%00"), 404)
    refusal(api.http.put("/v1/jobs"), 405)
    assert "limit" in refusal(api.http.get("/v1/jobs?limit=0"), 422)
