import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from citewell.store import keys
from citewell_api.hub import Hub
from tests.api.helpers import emit, received, refusal, submit, watch
from tests.support import Stack, eventually, no_search


def close_code(socket):
    with pytest.raises(ConnectionClosed):
        socket.recv(timeout=20)
    return socket.close_code


def test_polling_pages(api):
    job_id = submit(api.http)
    emit(api, job_id, 3)
    part = api.http.get(f"/v1/jobs/{job_id}/events?after=1&limit=2").json()
    assert ([event["seq"] for event in part["data"]], part["next"]) == ([2, 3], "3")


def test_server_sent_events_resume_and_end(api):
    job_id = submit(api.http)
    emit(api, job_id, 1200)
    headers = {"Accept": "text/event-stream", "Last-Event-ID": "2"}
    seen = []
    with api.http.stream("GET", f"/v1/jobs/{job_id}/events", headers=headers) as stream:
        for line in stream.iter_lines():
            if line.startswith("data: "):
                seen.append(json.loads(line.removeprefix("data: ")))
            if line == "id: 1201":
                api.http.post(f"/v1/jobs/{job_id}/cancel")
    assert [event["seq"] for event in seen] == list(range(3, 1203))
    assert seen[-1]["type"] == "job.ended"


def test_a_websocket_that_closes_misses_and_repeats_nothing(api):
    job_id = submit(api.http)
    with watch(api, job_id) as staying:
        with watch(api, job_id) as leaving:
            emit(api, job_id)
            assert [received(leaving)["seq"] for _ in range(2)] == [1, 2]
        emit(api, job_id)
        with watch(api, job_id, after=2) as back:
            assert api.http.post(f"/v1/jobs/{job_id}/cancel").json()["status"] == "cancelled"
            assert [json.loads(message)["seq"] for message in back] == [3, 4]
        assert [json.loads(message)["seq"] for message in staying] == [1, 2, 3, 4]
    with watch(api, job_id, after=99) as late:
        assert close_code(late) == 1000


def test_deleting_a_job_ends_its_stream(api):
    job_id = submit(api.http)
    with watch(api, job_id) as socket:
        received(socket)
        api.http.delete(f"/v1/jobs/{job_id}")
        assert close_code(socket) == 1000


@pytest.mark.parametrize("announced", [True, False])
def test_revoking_a_key_ends_its_streams_and_no_others(api, user, announced):
    job_id, other_id = submit(user), submit(api.http)
    chat = {"model": "citewell-search", "messages": [{"role": "user", "content": "Why do cells age?"}]}
    with (
        watch(api, job_id, user.key) as socket,
        watch(api, other_id) as other,
        user.stream("GET", f"/v1/jobs/{job_id}/events", headers={"Accept": "text/event-stream"}) as events,
        user.stream("POST", "/v1/chat/completions", json=chat | {"stream": True}) as chatting,
        ThreadPoolExecutor() as threads,
    ):
        waiting = threads.submit(user.get, f"/v1/jobs/{job_id}?wait=60")
        assert received(socket)["seq"] == received(other)["seq"] == 1
        if announced:
            api.store.call(keys.revoke, user.owner)
        else:
            api.store.call(lambda tx: tx.execute("DELETE FROM keys WHERE id = %s", (user.owner,)))
        assert close_code(socket) == 1008
        emit(api, job_id)
        assert b"documents.read" not in events.read()
        assert b"[DONE]" not in chatting.read()
        assert "revoked" in refusal(waiting.result(), 401)
        emit(api, other_id)
        assert received(other)["seq"] == 2
    assert "Traceback" not in api.logs()


def test_watchers_share_each_read_and_its_encoding(api):
    job_id = submit(api.http)

    async def second_events():
        hub = Hub(api.store)
        watchers = [hub.follow(job_id) for _ in range(3)]
        for watcher in watchers:
            await anext(watcher)
        leaving, *staying = [asyncio.ensure_future(anext(watcher)) for watcher in watchers]
        await asyncio.to_thread(emit, api, job_id)
        leaving.cancel()
        await hub.poll()
        return await asyncio.gather(*staying)

    one, other = asyncio.run(second_events())
    assert one.encoded is other.encoded
    assert json.loads(one.encoded)["seq"] == 2
    assert "encoded" not in one.model_dump()


def test_a_browser_sends_its_key_as_a_subprotocol(api):
    url = f"{api.url.replace('http', 'ws')}/v1/jobs/{submit(api.http)}/ws"
    with connect(url, subprotocols=["bearer", api.key], proxy=None) as socket:
        assert (socket.subprotocol, received(socket)["type"]) == ("bearer", "job.queued")
    with pytest.raises(InvalidStatus, match="401"):
        connect(f"{url}?key={api.key}", proxy=None)
    with pytest.raises(InvalidStatus, match="422"):
        watch(api, "job_0", after=-1)
    assert api.key not in api.logs()


def test_streams_outlast_redis_and_postgres():
    with Stack(no_search(), workers=0) as stack:
        job_id = submit(stack.http)
        with watch(stack, job_id) as socket:
            assert received(socket)["seq"] == 1
            stack.redis.kill()
            emit(stack, job_id)
            assert received(socket)["seq"] == 2
            submit(stack.http)

            stack.servers.crash_postgres()
            assert "database" in refusal(stack.http.get(f"/v1/jobs/{job_id}"), 503)
            refusal(stack.http.get("/v1/jobs", headers={"Authorization": "Bearer cw_other"}), 503)
            refusal(stack.http.get("/readyz"), 503)
            assert stack.http.get("/healthz").status_code == 200
            stack.servers.start_postgres()
            eventually(lambda: stack.http.get("/readyz").is_success)
            emit(stack, job_id)
            assert received(socket)["seq"] == 3

            stack.api.stop()
            assert close_code(socket) == 1012
        assert "Traceback" not in stack.logs()
