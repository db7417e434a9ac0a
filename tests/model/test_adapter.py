import asyncio
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from citewell.errors import (
    CitewellError,
    KeyRejected,
    OverBudget,
    RateLimited,
    Refused,
    TimedOut,
    Unavailable,
)
from citewell_worker.model.service import Prompt, ask, room
from tests.world import Reply, World

SCHEMA = {
    "type": "object",
    "properties": {"keep": {"type": "array", "items": {"type": "integer"}}},
    "required": ["keep"],
    "additionalProperties": False,
}
PICK = Prompt("pick", "Pick passages. Reply in JSON.", "[1] Ferries run daily.", 100, SCHEMA)
SAY = Prompt("say", "Be brief.", "When do ferries run?", 600)
GOOD = '{"keep": [1]}'


def error(status, message, headers=None, **fields):
    return Reply(status, {"error": {"message": message, **fields}}, headers=headers or {})


def stream(*events, **options):
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return Reply(body=body, headers={"content-type": "text/event-stream"}, **options)


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


@contextmanager
def replies(world, *queue):
    queue = list(queue)
    with world.script("model", lambda _: queue.pop(0) if len(queue) > 1 else queue[0]):
        yield


async def fill_the_room(attempt):
    tokens = await room(attempt, "write") - 200
    return await ask(attempt, "write", Prompt("say", "", "ab cd " * (tokens * 2 // 3 - 5), 200))


def test_a_call_gives_data_and_is_counted_by_role(runner, world):
    runner.configure(CITEWELL_INPUT_PRICE="2", CITEWELL_OUTPUT_PRICE="10")
    job = runner.job()
    with replies(world, Reply(text=GOOD)):
        assert runner.ask(PICK, job_id=job).data == {"keep": [1]}
        runner.ask(PICK, "plan", job)
    first, _ = world.ledger("model")
    assert first.schema == "pick"
    assert first.headers["authorization"] == "Bearer sk-private-0123456789"
    usage = runner.usage(job)
    assert usage["roles"]["write"]["input_tokens"] == first.tokens_in
    assert (usage["calls"], usage["output_tokens"]) == (2, 2 * first.tokens_out)
    assert usage["cost"] == pytest.approx(2 * (2 * first.tokens_in + 10 * first.tokens_out) / 1e6)
    assert runner.permits[0].tokens == first.tokens


def test_a_role_with_its_own_address_gets_nothing_of_the_default_account(runner, world, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: private")
    with World() as other:
        runner.configure(CITEWELL_WRITE_BASE_URL=f"{other.url}/v1/", CITEWELL_WRITE_MODEL="big")
        runner.ask(SAY)
        (request,) = other.ledger("model")
    assert request.model == "big"
    assert "authorization" not in request.headers
    assert "private" not in str(request.headers)
    assert not world.ledger("model")


def wants(kind):
    return lambda body: body.get("response_format", {}).get("type") == kind


@pytest.mark.parametrize(
    ("refuses", "message", "rejections"),
    [
        (wants("json_schema"), "This response_format type is unavailable now", 1),
        (wants("json_schema"), "Bad request", 1),
        (lambda body: "response_format" in body, "response_format is not supported", 2),
        (lambda body: "temperature" in body, "Unsupported value: 'temperature' does not support 0.2", 1),
        (
            lambda body: "max_tokens" in body,
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'",
            1,
        ),
        (lambda body: body["max_tokens"] > 64, "Range of max_tokens should be [1, 64]", 1),
        (lambda body: "stream_options" in body, 'Unknown name "stream_options": Cannot find field.', 1),
        (lambda body: "stream" in body, "Your organization must be verified to stream this model.", 1),
        (lambda body: len(body["messages"]) > 1, "System role not supported", 1),
    ],
)
def test_a_refused_field_is_dropped_once_for_the_fleet(runner, world, refuses, message, rejections):
    with world.script("model", lambda r: error(400, message) if refuses(r.body) else Reply(text=GOOD)):
        assert [runner.ask(PICK).data for _ in range(2)] == [{"keep": [1]}] * 2
    ledger = world.ledger("model")
    assert [request.status for request in ledger] == [400] * rejections + [200, 200]
    assert ledger[-1].schema == "pick" or '"keep"' in ledger[-1].prompt


@pytest.mark.parametrize("message", ["Invalid schema for response_format 'pick'", "Bad request"])
def test_one_bad_request_teaches_the_fleet_nothing(runner, world, message):
    with replies(world, error(400, message)), pytest.raises(Refused, match=message):
        runner.ask(PICK)
    assert len(world.ledger("model")) <= 4
    with replies(world, Reply(text=GOOD)):
        runner.ask(PICK)
    assert world.ledger("model")[-1].schema == "pick"


@pytest.mark.parametrize(
    ("reply", "kind", "code", "words"),
    [
        (error(401, "Incorrect API key provided: sk-priv***6789"), KeyRejected, "bad_key", "OPENAI_API_KEY"),
        (
            Reply(400, [{"error": {"message": "API key not valid."}}]),
            KeyRejected,
            "bad_key",
            "OPENAI_API_KEY",
        ),
        (error(403, "No access for sk-private-0123456789"), KeyRejected, "bad_key", "No access for [key]"),
        (error(402, "Insufficient Balance"), KeyRejected, "out_of_credit", "OPENAI_API_KEY"),
        (error(429, "You exceeded your quota", type="insufficient_quota"), KeyRejected, "out_of_credit", ""),
        (error(429, "Quota exceeded, limit: 0. Retry in 3s"), KeyRejected, "out_of_credit", ""),
        (error(400, "Access denied", code="Arrearage"), KeyRejected, "out_of_credit", ""),
        (error(429, "Allocated quota exceeded", code="insufficient_quota"), RateLimited, "rate_limited", ""),
        (error(200, "Slow down", code=429), RateLimited, "rate_limited", ""),
        (error(503, "server busy, maximum pending requests exceeded"), RateLimited, "rate_limited", "queue"),
        (error(503, "Loading model"), RateLimited, "rate_limited", "loading"),
        (error(502, "No route"), Unavailable, "unavailable", "502"),
        (error(200, "Provider returned error", code=502), Unavailable, "unavailable", "Provider returned"),
        (Reply(body="<html>Welcome</html>"), Unavailable, "unavailable", "OPENAI_BASE_URL"),
        (Reply(body={"choices": None}), Unavailable, "unavailable", ""),
        (Reply(text="Ferries run", finish_reason=None), Unavailable, "unavailable", "broke off"),
        (stream(delta(content="Fer"), {"error": {"message": "Lost"}}), Unavailable, "unavailable", "Lost"),
        (error(404, "model 'x' not found"), Refused, "bad_setting", "CITEWELL_MODEL"),
        (Reply(404, "404 page not found"), Refused, "bad_setting", "/v1"),
        (error(400, "Content Exists Risk"), Refused, "content_filter", ""),
        (error(400, "Bad input", code="DataInspectionFailed"), Refused, "content_filter", ""),
        (error(403, "Your input was flagged by moderation"), Refused, "content_filter", ""),
        (Reply(text="", finish_reason="content_filter"), Refused, "content_filter", ""),
        (stream(delta("stop", refusal="I cannot help.")), Refused, "content_filter", ""),
    ],
)
def test_each_failure_has_its_cause(runner, world, reply, kind, code, words):
    with replies(world, reply), pytest.raises(CitewellError) as raised:
        runner.ask(SAY)
    assert (type(raised.value), raised.value.code) == (kind, code)
    assert words in raised.value.message
    assert "127.0.0.1" in raised.value.message
    assert "sk-priv" not in raised.value.message
    assert len(world.ledger("model")) == 1


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (error(429, "Slow down", {"Retry-After": "7"}), 7),
        (error(429, "You exceeded your current quota, limit: 10. Please retry in 12.5s."), 12.5),
        (error(429, "Rate limit reached. Please try again in 1m2s."), 62),
        (error(429, "Rate limit reached. Please try again in 250ms."), 0.25),
        (error(429, "Slow down", {"Retry-After": "soon"}), None),
    ],
)
def test_the_wait_is_read_from_header_or_message(runner, world, reply, seconds):
    with replies(world, reply), pytest.raises(RateLimited) as raised:
        runner.ask(SAY)
    assert raised.value.retry_after_seconds == seconds


def test_the_context_is_learned_from_an_overflow(runner, world):
    world.configure(context_tokens=4096)
    runner.run(fill_the_room)
    runner.run(fill_the_room)
    assert [request.status for request in world.ledger("model")] == [400, 200, 200]
    assert 3500 < world.ledger("model")[-1].tokens_in < 4096


@pytest.mark.parametrize(
    ("status", "message", "least"),
    [
        (400, "This model's maximum context length is 8,192 tokens. However, you requested 32000", 7000),
        (400, "Range of input length should be [1, 8192]", 7000),
        (400, "The input token count (32000) exceeds the maximum number of tokens allowed (8192).", 7000),
        (429, "Request too large for x on tokens per min (TPM): Limit 8192, Requested 32000.", 7000),
        (400, "the prompt is longer than the context length currently available to the model", 4000),
        (413, "Payload Too Large", 4000),
    ],
)
def test_every_wording_of_an_overflow_shrinks_the_prompt(runner, world, status, message, least):
    with world.script("model", lambda r: error(status, message) if len(r.prompt) > 4 * 8192 else None):
        runner.run(fill_the_room)
    assert least < world.ledger("model")[-1].tokens_in <= 8192


def test_a_prompt_that_cannot_shrink_is_not_sent_again(runner, world):
    world.configure(context_tokens=4096)
    with pytest.raises(Refused, match="does not fit"):
        runner.ask(Prompt("say", "", "word " * 9000, 100))
    assert len(world.ledger("model")) == 1


def test_the_room_fits_the_tokens_a_minute_limit(runner):
    runner.configure(CITEWELL_MODEL_TPM="6000", CITEWELL_MODEL_CONCURRENCY="2")
    runner.run(fill_the_room)
    (permit,) = runner.permits
    assert 5000 < permit.tokens <= 6000
    assert (permit.service.concurrency, permit.service.tokens_per_minute) == (2, 6000)


@pytest.mark.parametrize("kept", [2050, 4096])
def test_a_silently_cut_prompt_is_shrunk_and_its_reply_not_used(runner, world, kept):
    def ollama(request):
        size = len(request.prompt) // 4
        usage = {"prompt_tokens": kept if size > 4096 else size, "completion_tokens": 1}
        text = "cut" if size > 4096 else "whole"
        return stream(delta("stop", content=text) | {"usage": usage, "system_fingerprint": "fp_ollama"})

    with world.script("model", ollama):
        assert runner.run(fill_the_room).text == "whole"
    assert len(world.ledger("model")[-1].prompt) > 4 * 3000


def test_a_frugal_tokenizer_is_not_taken_for_a_cut_prompt(runner, world):
    usage = {"prompt_tokens": 2048, "completion_tokens": 1}
    with replies(world, stream(delta("stop", content="好") | {"usage": usage})):
        assert runner.ask(Prompt("say", "", "渡轮每天运行" * 600, 100)).text == "好"


@pytest.mark.parametrize(
    "thinking",
    [{"reasoning": "Hmm."}, {"reasoning_content": "Hmm."}, {"content": "<think>Hmm."}, {"content": ""}],
)
def test_a_model_that_reasons_past_its_cap_is_given_more(runner, world, thinking):
    def reasoner(request):
        if request.body["max_tokens"] < 2000:
            return stream(delta("length", **thinking))
        return stream(
            delta(content="<thi"), delta(content='nk>{"keep": [9]}</think>'), delta("stop", content=GOOD)
        )

    with world.script("model", reasoner):
        assert [runner.ask(PICK).data for _ in range(2)] == [{"keep": [1]}] * 2
    assert len(world.ledger("model")) == 3
    assert world.ledger("model")[-1].body["chat_template_kwargs"] == {"enable_thinking": False}


def test_a_model_that_only_reasons_is_given_up(runner, world):
    with replies(world, stream(delta("length", reasoning="Hmm."))), pytest.raises(Refused, match="reasoning"):
        runner.ask(PICK)


def test_a_bad_reply_is_asked_for_once_more(runner, world):
    with replies(world, Reply(text="The first one."), Reply(text=GOOD)):
        assert runner.ask(PICK).data == {"keep": [1]}
    assert "could not be used" in world.ledger("model")[1].prompt
    world.clear()
    with replies(world, Reply(text="The first one.")), pytest.raises(Refused) as raised:
        runner.ask(PICK)
    assert (raised.value.code, len(world.ledger("model"))) == ("bad_reply", 2)


def test_endless_repetition_is_cut_and_dropped(runner, world):
    with replies(world, stream(delta(content="Hello. "), *[delta(content="Ferries run daily. ")] * 2000)):
        reply = runner.ask(SAY)
    assert (reply.text, reply.cut_off) == ("Hello. Ferries run daily.", True)


def test_silence_is_cut_but_slow_writing_is_not(runner, world):
    runner.configure(CITEWELL_MODEL_SILENCE_SECONDS="1.5")
    with replies(world, stream(*[delta(content="a")] * 30, delta("stop"), drip=0.001)):
        assert runner.ask(SAY).text == "a" * 30
    runner.configure(CITEWELL_MODEL_SILENCE_SECONDS="0.3")
    with replies(world, Reply(hang=True)), pytest.raises(TimedOut):
        runner.ask(SAY)
    world.wait_for(lambda request: request.hung_up)


def test_only_a_model_that_has_proved_fast_is_not_streamed(runner, world):
    async def several(attempt):
        for _ in range(4):
            with suppress(Unavailable):
                await ask(attempt, "write", SAY)

    long = Reply(text=" ".join(f"w{n}" for n in range(300)))
    with replies(world, long, long, Reply(text="Half", finish_reason=None), long):
        runner.run(several)
    assert [bool(request.stream) for request in world.ledger("model")] == [True, False, False, True]


def test_a_model_that_only_streams_is_streamed_however_fast(runner, world):
    async def twice(attempt):
        return [await ask(attempt, "write", SAY) for _ in range(2)]

    long = Reply(text=" ".join(f"w{n}" for n in range(300)))
    with world.script(
        "model", lambda r: long if r.stream else error(400, "This model only support stream mode")
    ):
        runner.run(twice)
    assert [request.status for request in world.ledger("model")] == [200, 400, 200, 200]


def test_calls_go_through_the_proxy(runner, world):
    seen = []

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.path)
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"choices": [{"message": {"content": "By proxy."}}]}')

    with HTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        runner.configure(CITEWELL_PROXY=f"http://127.0.0.1:{proxy.server_port}")
        assert runner.ask(SAY).text == "By proxy."
    assert seen == [f"{world.url}/v1/chat/completions"]


def test_a_server_that_neither_streams_nor_counts(runner, world):
    job = runner.job()
    with replies(world, Reply(body={"choices": [{"message": {"content": "Ferries run daily."}}]})):
        assert runner.ask(SAY, job_id=job).text == "Ferries run daily."
    usage = runner.usage(job)
    assert usage["input_tokens"] > 0 < usage["output_tokens"]
    assert usage["cost"] is None


def test_a_cancelled_call_hangs_up_and_is_counted(runner, world):
    async def cancelled(attempt):
        call = asyncio.create_task(ask(attempt, "write", SAY))
        await asyncio.to_thread(world.wait_for, lambda request: request.service == "model")
        call.cancel()
        await asyncio.wait([call])
        await asyncio.to_thread(world.wait_for, lambda request: request.hung_up)

    job = runner.job()
    with replies(world, Reply(hang=True)):
        runner.run(cancelled, job)
    assert runner.usage(job)["calls"] == 1


@pytest.mark.parametrize("budget", [{"max_tokens": 2000}, {"max_cost": 0.002}])
def test_parallel_steps_never_overshoot_a_budget(runner, world, budget):
    runner.configure(CITEWELL_INPUT_PRICE="1", CITEWELL_OUTPUT_PRICE="1")
    job = runner.job(**budget)

    async def together():
        asks = [runner.step(lambda attempt: ask(attempt, "write", SAY), job) for _ in range(10)]
        return await asyncio.gather(*asks, return_exceptions=True)

    with replies(world, Reply(text=" ".join(f"w{n}" for n in range(300)), delay=0.3)):
        results = asyncio.run(together())
    spent = sum(request.tokens for request in world.ledger("model"))
    assert 2000 - 700 < spent <= 2000
    assert sum(isinstance(result, OverBudget) for result in results) == 10 - len(world.ledger("model"))
    assert runner.waits


def test_max_cost_needs_a_price(runner, world):
    with pytest.raises(OverBudget, match="CITEWELL_INPUT_PRICE"):
        runner.ask(SAY, job_id=runner.job(max_cost=1))
    assert not world.ledger("model")
    runner.configure(CITEWELL_MODEL="gpt-4o-mini")
    job = runner.job(max_cost=1)
    runner.ask(SAY, job_id=job)
    assert 0 < runner.usage(job)["cost"] < 0.001
