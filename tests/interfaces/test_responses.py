import threading

import openai
import pydantic
import pytest

from tests.api.helpers import complete
from tests.support import eventually
from tests.world import QUESTIONS, Reply

FACT = QUESTIONS["fact"]
DEEP = {"model": "o3-deep-research", "tools": [{"type": "web_search_preview"}]}
QUICK = {"model": "citewell-search"}


def finished(client, response):
    eventually(lambda: client.responses.retrieve(response.id).status not in ("queued", "in_progress"), 60)
    return client.responses.retrieve(response.id)


def assert_cited(response):
    part = response.output[-1].content[0]
    assert part.annotations
    for note in part.annotations:
        cited = part.text[note.start_index : note.end_index]
        assert cited.startswith("[[")
        assert cited.endswith(f"]({note.url})")


def test_background_research_and_a_follow_up(client, jobs):
    started = client.responses.create(input=FACT.question, background=True, metadata={"a": "b"}, **DEEP)
    assert started.status in ("queued", "in_progress")
    response = finished(client, started)
    assert (response.status, response.model, response.metadata) == ("completed", DEEP["model"], {"a": "b"})
    assert FACT.answered_in(response.output_text)
    assert_cited(response)
    actions = {item.action.type for item in response.output if item.type == "web_search_call"}
    assert actions == {"search", "open_page"}
    assert response.usage.total_tokens > 0
    assert (jobs()[0]["id"], jobs()[0]["depth"]) == (response.job_id, "deep")

    question = [{"role": "user", "content": [{"type": "input_text", "text": QUESTIONS["chinese"].question}]}]
    later = client.responses.create(input=question, previous_response_id=response.id, **QUICK)
    assert QUESTIONS["chinese"].answered_in(later.output_text)
    assert_cited(later)
    assert jobs()[0]["parent"] == response.job_id

    client.responses.delete(later.id)
    assert len(jobs()) == 1


def test_offsets_count_chinese_and_emoji_as_python_does(stack, client, world):
    with (
        world.script("search", lambda _: Reply(hang=True)),
        world.script("model", lambda _: Reply(hang=True)),
    ):
        response = client.responses.create(input="Why do cells age?", background=True, **QUICK)
        complete(stack, response.job_id)
    response = client.responses.retrieve(response.id)
    assert "🔋 高温" in response.output_text
    assert_cited(response)


def test_a_stream_resumes_across_a_restart(stack, client, world):
    gate, seen = threading.Event(), []
    with world.script("search", lambda _: Reply(until=gate)):
        question = "What happened to the Varnholm ferry in its first years?"
        stream = client.responses.create(input=question, background=True, stream=True, **QUICK)
        seen += [next(stream) for _ in range(4)]
        stack.api.restart()
        *rest, error = stream
        gate.set()
    seen += rest
    assert (error.type, error.code, error.sequence_number) == (
        "error",
        "restarting",
        seen[-1].sequence_number,
    )
    response_id = seen[0].response.id
    seen += client.responses.retrieve(response_id, stream=True, starting_after=error.sequence_number)
    assert [event.sequence_number for event in seen] == list(range(len(seen)))
    assert seen == list(client.responses.retrieve(response_id, stream=True))
    assert seen[-1].response == client.responses.retrieve(response_id)

    with client.responses.stream(response_id=response_id, starting_after=3) as helper:
        deltas = [event.delta for event in helper if event.type == "response.output_text.delta"]
        assert helper.get_final_response().output_text == "".join(deltas) == seen[-1].response.output_text


def test_cancelling_and_retried_requests(client, jobs, world):
    request = {"input": "Which harbour did the ferry use in winter?", "background": True, **QUICK}
    with world.script("search", lambda _: Reply(hang=True)):
        first = client.responses.create(**request)
        assert (
            client.responses.create(**request, extra_headers={"x-stainless-retry-count": "1"}).id == first.id
        )
        second = client.responses.create(**request)
        assert len(jobs()) == 2
        with pytest.raises(openai.ConflictError, match="previous_response_id"):
            client.responses.create(**request, previous_response_id=first.id)
        for response in (first, first, second):
            assert client.responses.cancel(response.id).status == "cancelled"
    *_, last = client.responses.retrieve(first.id, stream=True)
    assert (last.type, last.response.status) == ("response.incomplete", "cancelled")


def test_a_failure_has_its_cause(client, world):
    with world.script("search", lambda _: Reply(403)):
        *_, last = client.responses.create(input="Which lighthouse is the tallest?", stream=True, **QUICK)
    assert last.type == "response.failed"
    assert "JSON" in last.response.error.message


def test_structured_output(client):
    class Found(pydantic.BaseModel):
        generates: int | None

    response = client.responses.parse(input=FACT.question, text_format=Found, **QUICK)
    assert response.output_parsed == Found(generates=312)


def test_direct_replies_continue_a_conversation(client, jobs, world):
    hello = client.responses.create(input="hello", **QUICK)
    with client.responses.stream(
        model="citewell-chat", input="Go on", previous_response_id=hello.id
    ) as stream:
        assert stream.get_final_response().output_text == "You said: Go on"
    assert any(hello.output_text in request.prompt for request in world.ledger("model"))
    assert jobs() == []


def test_a_chat_completion_is_no_previous_response(client):
    chat = client.chat.completions.create(model="citewell-chat", messages=[{"role": "user", "content": "Hi"}])
    with pytest.raises(openai.UnprocessableEntityError, match="previous_response_id"):
        client.responses.create(
            model="citewell-chat", input="Hi", previous_response_id=chat.id.replace("chatcmpl-", "resp_")
        )
