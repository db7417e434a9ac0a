import asyncio
import json
import statistics
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pypdfium2
import pytest

from tests.world import MIRRORS, QUESTIONS, Document, Reply, Request, World, WorldProcess
from tests.world.exchange import Options
from tests.world.pages import Pages
from tests.world.words import count_tokens, overlap, reword, sentences


@pytest.fixture(scope="module")
def running():
    with World() as world:
        yield world


@pytest.fixture
def world(running):
    running.reset()
    return running


@pytest.fixture(scope="module")
def http():
    with httpx.Client(trust_env=False) as client:
        yield client


def hits(http, world, query):
    found = http.get(f"{world.url}/search", params={"q": query, "format": "json"})
    return [hit["url"] for hit in found.json()["results"]]


def chat(http, world, prompt="Hello", **options):
    body = {"model": "m", "messages": [{"role": "user", "content": prompt}]}
    return http.post(f"{world.url}/v1/chat/completions", json=body, **options)


@pytest.mark.parametrize("name", ["fact", "date", "chinese", "traditional", "prices", "forum", "disputed"])
def test_search_leads_to_the_answer(http, world, name):
    question = QUESTIONS[name]
    for url in map(world.url_of, question.gold_doc_ids):
        assert url in hits(http, world, question.question)
        assert question.answered_in(http.get(url).text)


def test_hard_questions_need_more_than_one_search(http, world):
    assert world.url_of("borehole-log") not in hits(http, world, QUESTIONS["linked"].question)
    assert world.url_of("borehole-log") in http.get(world.url_of("borehole")).text
    assert world.url_of("thessaly") not in hits(http, world, QUESTIONS["two_hop"].question)
    assert hits(http, world, "Maren Thessaly")[0] == world.url_of("thessaly")
    assert set(hits(http, world, "fenmoth")) == set(map(world.url_of, MIRRORS))
    assert hits(http, world, QUESTIONS["unanswerable"].question) == []


def test_added_page_is_served_and_found_until_reset(http, world):
    url = world.add_page("/A b/报告", "Plovers nest here.", "text/plain", title="Plovers", host=3)
    assert hits(http, world, "plover") == [url]
    assert http.get(url).text == "Plovers nest here."
    world.reset()
    assert http.get(url).status_code == 404


def test_hostile_pages(http):
    kinds = ["pdf", "gbk", "script", "challenge", "hang"]
    with World([Document(kind, "桥", "大桥全长4860米。", "zh-Hans", kind=kind) for kind in kinds]) as world:
        document = pypdfium2.PdfDocument(http.get(world.url_of("pdf")).content)
        assert "大桥全长4860米。" in document[0].get_textpage().get_text_range()
        assert "大桥".encode("gbk") in http.get(world.url_of("gbk")).content
        assert "大桥" not in http.get(world.url_of("script")).text
        assert http.get(world.url_of("challenge")).status_code == 403
        assert "大桥" in http.get(world.url_of("challenge"), headers={"cookie": "cleared=1"}).text
        with pytest.raises(httpx.ReadTimeout):
            http.get(world.url_of("hang"), timeout=0.3)
        assert world.wait_for(lambda request: request.hung_up).document == "hang"


def test_delays_and_vices_have_the_stated_spread():
    corpus = [Document(str(n), "", "", "zh-Hans") for n in range(4000)]
    pages = Pages(corpus, 1, Options(hostile=True))
    kinds = Counter(map(pages.kind, corpus))
    delays = [pages.seconds(Request("page", "", f"/{n}", 0, {}, {}, {})) for n in range(4000)]
    assert (kinds["script"], kinds["gbk"]) == pytest.approx((400, 1000), rel=0.15)
    assert statistics.median(delays) == pytest.approx(0.4, rel=0.1)
    assert sorted(delays)[3800] == pytest.approx(2, rel=0.15)


def test_model_serves_the_openai_client(world):
    ask = {"model": "m", "messages": [{"role": "user", "content": "12345678"}]}
    client = openai.OpenAI(base_url=world.env["OPENAI_BASE_URL"], api_key="k")
    with client, world.script("model", lambda _: Reply(text="word" * 50)):
        cut = client.chat.completions.create(**ask, max_tokens=3).choices[0]
        *chunks, last = client.chat.completions.create(
            **ask, stream=True, stream_options={"include_usage": True}
        )
        vectors = client.embeddings.create(model="e", input=["red fox", "red foxes", "tax"]).data
    assert (cut.message.content, cut.finish_reason) == ("word" * 3, "length")
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "word" * 50
    assert last.usage.total_tokens == world.ledger("model")[1].tokens == 52
    assert vectors[0].embedding == vectors[1].embedding != vectors[2].embedding


def test_limits_answer_as_providers_do(http, world):
    world.configure(model_rpm=1, context_tokens=10)
    assert "exceeds the available context size" in chat(http, world, "long " * 20).text
    assert chat(http, world).status_code == 200
    refused = chat(http, world)
    assert refused.status_code == 429
    assert 0 < int(refused.headers["retry-after"]) <= 60


def test_a_busy_model_refuses_or_queues(http, world):
    world.configure(model_concurrency=1, pace=100)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(chat, http, world, timeout=1.5)
        world.wait_for(lambda request: request.tokens_in)
        assert chat(http, world).status_code == 429
        world.configure(model_concurrency=None, serial_model=True, pace=0.2)
        assert [reply.status_code for reply in pool.map(lambda _: chat(http, world), range(3))] == [200] * 3
        assert isinstance(slow.exception(), httpx.ReadTimeout)
    queued = world.ledger("model")[2:]
    assert max(call.end for call in queued) - min(call.start for call in queued) >= 0.29


def test_scripts_hold_and_replace_replies(http, world):
    gate = threading.Event()

    async def refuse(request):
        await asyncio.sleep(0)
        return Reply(403) if request.query == "no" else None

    with world.script("search", lambda _: Reply(until=gate)), world.script("search", refuse):
        assert http.get(f"{world.url}/search?q=no").status_code == 403
        with ThreadPoolExecutor() as pool:
            held = pool.submit(hits, http, world, "ferry")
            assert world.wait_for(lambda request: request.query == "ferry").end is None
            gate.set()
            assert held.result()


def test_a_faulty_script_fails_its_test(http, world):
    with pytest.raises(ZeroDivisionError), world.script("model", lambda _: 1 / 0):
        chat(http, world)


def test_process_serves_a_data_folder(http, tmp_path):
    row = {"id": "a", "title": "Otters", "text": "Otters swim.", "lang": "en"}
    (tmp_path / "documents.jsonl").write_text(json.dumps(row))
    with WorldProcess(tmp_path) as world:
        assert hits(http, world, "otter") == [world.url_of("a")]
        assert [(entry.query, entry.status) for entry in world.ledger("search")] == [("otter", 200)]
        world.clear()
        assert world.ledger() == []


def test_words():
    assert count_tokens("大桥abcde") == 4
    assert sentences("It is 2.7 km. Yes!\n大桥很长。很高") == ["It is 2.7 km.", "Yes!", "大桥很长。", "很高"]
    for sentence in ["The wall is 27 metres long.", "It was built in 1931.", "大桥全长4860米。"]:
        assert reword(sentence) not in sentence
        assert overlap(sentence, reword(sentence)) >= 0.5
