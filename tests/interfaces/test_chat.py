import base64
import json
import threading

import openai
import pytest

from citewell.store.jobs import options_of
from tests.support import eventually
from tests.world import QUESTIONS, Reply

FACT = QUESTIONS["fact"]


def talk(*texts):
    return [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]


def ask(client, *texts, model="citewell-search", **arguments):
    return client.chat.completions.create(model=model, messages=talk(*texts), **arguments)


def said(client, *texts, **arguments):
    return ask(client, *texts, **arguments).choices[0].message.content


def content(stream):
    return "".join(chunk.choices[0].delta.content or "" for chunk in stream)


@pytest.fixture
def held(world):
    """Holds every search until it is set."""
    gate = threading.Event()
    with world.script("search", lambda _: Reply(until=gate)):
        yield gate
        gate.set()


def hang_up(client, **arguments):
    with ask(
        client, "When was the Varnholm harbour wall first repaired?", stream=True, **arguments
    ) as stream:
        next(chunk for chunk in stream if hasattr(chunk.choices[0].delta, "reasoning_content"))


def test_models(client):
    names = {"citewell-search", "citewell-research", "citewell-deep-research", "citewell-chat"}
    assert {model.id for model in client.models.list()} == names
    assert client.models.retrieve("o3-deep-research").id == "o3-deep-research"
    with pytest.raises(openai.NotFoundError, match="citewell-research"):
        ask(client, "hi", model="gpt-4o")


def test_progress_then_the_report_then_citations_and_usage(client, jobs):
    *chunks, finish, usage = ask(client, FACT.question, stream=True, stream_options={"include_usage": True})
    deltas = [chunk.choices[0].delta for chunk in chunks]
    kinds = ["reasoning" if hasattr(delta, "reasoning_content") else "content" for delta in deltas[1:]]
    assert deltas[0].role == "assistant"
    assert kinds[0] == "reasoning"
    assert kinds == sorted(kinds, reverse=True)
    text = content(chunks)
    assert FACT.answered_in(text)
    assert (finish.choices[0].finish_reason, finish.choices[0].delta.content) == ("stop", None)
    citations = [note["url_citation"] for note in finish.choices[0].delta.annotations]
    assert citations
    assert all(text[one["start_index"] : one["end_index"]].endswith(f"]({one['url']})") for one in citations)
    assert usage.usage.prompt_tokens == jobs()[0]["usage"]["input_tokens"] > 0


def test_a_repeat_starts_no_job_and_a_later_turn_is_a_follow_up(client, jobs):
    first = ask(client, FACT.question).choices[0].message
    assert first.annotations
    with client.chat.completions.stream(model="citewell-search", messages=talk(FACT.question)) as stream:
        assert stream.get_final_completion().choices[0].message.content == first.content
    assert len(jobs()) == 1

    returned = f"<details type='reasoning'>\nSearched\n</details>\n{first.content}"
    later = QUESTIONS["date"]
    assert later.answered_in(
        said(client, FACT.question, returned, "Thanks!", "Glad to help.", later.question)
    )
    assert jobs()[0]["parent"] == jobs()[1]["id"]


HISTORY = "\n<chat_history>\nUSER: When did the ferry start?\nASSISTANT: Long ago.\n</chat_history>"


@pytest.mark.parametrize(
    ("system", "message", "expected"),
    [
        ("", "hi", "Citewell"),
        ("test", "Hello!", "Citewell"),
        ("", "你好", "你好"),
        ("", "OK, thanks a lot", "Glad"),
        ("", "Can you research something for me?", "One question"),
        ("", f"### Task:\nGenerate a concise, 3-5 word title{HISTORY}", '{"title": "Ferry Start'),
        ("", f"### Task:\nGenerate 1-3 broad tags{HISTORY}", '{"tags": ["General"]}'),
        ("", f"### Task:\nSuggest 3-5 relevant follow-up questions{HISTORY}", '{"follow_ups": []}'),
        ("", f"### Task:\nAn operator's own wording{HISTORY}", "You said"),
        ("Available Tools: []", "Query: ferry", '{"tool_calls": []}'),
        ("Summarize the conversation into a title", '[{"role":"user","mainText":"ferry"}]', "Ferry"),
        ("You are a professional conversation summarizer.", "user: ferry times", "Ferry Times"),
    ],
    ids=range(12),
)
def test_requests_that_start_no_job(client, jobs, world, system, message, expected):
    messages = [{"role": "system", "content": system}, *talk(message)]
    reply = client.chat.completions.create(model="citewell-deep-research", messages=messages)
    assert expected in reply.choices[0].message.content
    assert jobs() == []


def test_the_chat_model_and_marked_tasks_never_research(client, jobs):
    reply = ask(client, FACT.question, model="citewell-chat")
    assert reply.choices[0].message.content == f"You said: {FACT.question}"
    assert reply.usage.total_tokens > 0
    assert "You said" in said(client, "word " * 200_000, model="citewell-chat")
    assert "You said" in said(client, "Translate: ferry", extra_headers={"X-OpenWebUI-Task": "translation"})
    assert jobs() == []


def test_triage_replaces_the_job_and_asks_only_once(client, jobs, held):
    assert said(client, "I appreciate you") == "That is kind of you."
    question = said(client, "Varnholm")
    assert question.endswith("What about Varnholm do you want to know?")
    assert jobs() == []
    held.set()
    assert "Sources" in said(client, "Varnholm", question, "ferry")
    assert jobs()[0]["topic"] == "Varnholm\nferry"


def test_small_talk_is_answered_even_if_its_job_fails_first(client, jobs, world):
    verdict = threading.Event()
    with (
        world.script("search", lambda _: Reply(403)),
        world.script(
            "model", lambda request: Reply(until=verdict) if request.schema == "chat_triage" else None
        ),
    ):
        stream = ask(client, "Have a good weekend", stream=True)
        eventually(lambda: jobs()[0]["status"] == "failed")
        verdict.set()
        assert content(stream) == "That is kind of you."


def test_a_report_does_not_wait_for_triage(client, world):
    with world.script("model", lambda request: Reply(hang=True) if request.schema == "chat_triage" else None):
        assert "Sources" in said(client, "Varnholm ferry history")
        assert [request.end for request in world.ledger("model") if request.schema == "chat_triage"] == [None]


def test_a_deep_job_shows_its_plan_and_waits_for_a_yes(client, jobs):
    deep = {"model": "citewell-deep-research"}
    plan = said(client, FACT.question, **deep)
    assert jobs()[0]["plan"]["sections"][0]["title"][:10] in plan
    assert jobs()[0]["status"] == "awaiting_approval"
    turns = [FACT.question, plan, "Cover the last decade as well"]
    turns.append(said(client, *turns, **deep))
    assert [(job["topic"], job["status"]) for job in jobs()] == [
        (FACT.question, "awaiting_approval"),
        (FACT.question, "cancelled"),
    ]
    assert FACT.answered_in(said(client, *turns, "Yes, go ahead.", **deep))
    assert len(jobs()) == 2

    other = QUESTIONS["chinese"].question
    assert said(client, other, said(client, other, **deep), "算了", **deep) == "研究已取消。"
    assert jobs()[0]["status"] == "cancelled"


def test_attachments_are_read_and_kept_off_the_web(client, jobs, world):
    note = "The launch of the project Kestrel is planned for 14 March, in the Lisbon office."
    question = "When is the launch of Kestrel planned?"
    context = f'<context>\n<source id="1">{note}</source>\n</context>'
    wrapped = f"### Task:\nRespond to the user query\n{context}\n{question}"
    file = {
        "filename": "note.txt",
        "file_data": f"data:text/plain;base64,{base64.b64encode(note.encode()).decode()}",
    }
    for message in (wrapped, [{"type": "text", "text": question}, {"type": "file", "file": file}]):
        assert "14 March" in said(client, message)
        assert jobs()[0]["topic"] == question
    assert not [search for search in world.ledger("search") if "Kestrel" in search.query]


def test_the_system_prompt_and_options_steer_the_job(stack, held):
    messages = [{"role": "system", "content": "Be brief."}, *talk(f"{FACT.question} \ud83d")]
    body = {
        "model": "citewell-research",
        "messages": messages,
        "citewell": {"words": 200},
        "tools": [],
        "top_k": 1,
    }
    headers = {"Content-Type": "application/json"}
    with stack.http.stream(
        "POST", "/v1/chat/completions", content=json.dumps(body), headers=headers
    ) as reply:
        assert reply.status_code == 200
        job_id = stack.http.get("/v1/jobs").json()["data"][0]["id"]
    options = stack.store.call(options_of, "admin", job_id)
    assert (options.depth, options.instructions, options.words) == ("standard", "Be brief.", 200)
    stack.http.post(f"/v1/jobs/{job_id}/cancel")


def test_a_failure_is_told_in_words(client, world):
    with world.script("search", lambda _: Reply(403)):
        chunks = list(ask(client, "Which of the lighthouses on the coast was built first?", stream=True))
    assert "JSON" in content(chunks)
    assert chunks[-1].choices[0].finish_reason == "stop"
    with world.script("model", lambda _: Reply(400, {"error": {"message": "Not today"}})):
        assert "I could not answer" in said(client, "Say something", model="citewell-chat")


def test_a_disconnect_cancels_only_a_job_that_nobody_comes_back_for(client, jobs, held):
    hang_up(client, model="citewell-deep-research", extra_body={"citewell": {"confirm": False}})
    hang_up(client, model="citewell-research")
    question = "When was the Varnholm harbour wall first repaired?"
    with ask(client, question, model="citewell-research", stream=True) as back:
        hang_up(client)
        eventually(lambda: jobs()[0]["status"] == "cancelled")
        assert [job["status"] for job in jobs()] == ["cancelled", "running", "running"]
        held.set()
        assert "Sources" in content(back)
    eventually(lambda: jobs()[-1]["finished_at"])


def test_a_shutdown_ends_the_stream_and_cancels_nothing(stack, client, jobs, held):
    question = "Who ran the first Varnholm ferry, and from where?"
    stream = ask(client, question, stream=True)
    stack.api.restart()
    assert "same message again" in content(stream)
    held.set()
    assert "Sources" in said(client, question)
    assert len(jobs()) == 1


def test_with_no_model(api):
    client = openai.OpenAI(base_url=f"{api.url}/v1", api_key=api.key)
    assert "CITEWELL_MODEL" in said(client, "Write a poem", model="citewell-chat")
    title = said(client, f"### Task:\nGenerate a concise title{HISTORY}")
    assert json.loads(title) == {"title": "When did the ferry start?"}
