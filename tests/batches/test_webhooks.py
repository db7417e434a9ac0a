import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.batches.helpers import SMALL, TOPICS, Api
from tests.support import Stack, eventually
from tests.world import Reply


class Receiver(ThreadingHTTPServer):
    """Gives `replies` in turn, then 204. A reply of None hangs up."""

    def __init__(self, *replies):
        super().__init__(("127.0.0.1", 0), Handler)
        self.replies, self.received = list(replies), []
        self.url = f"http://127.0.0.1:{self.server_port}/hook?token=hush"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.received.append((body, dict(self.headers), time.monotonic()))
        if reply := self.server.replies.pop(0) if self.server.replies else (204, {}):
            self.send_response(reply[0])
            for name, value in reply[1].items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def allowing(servers, shared_world):
    networks = f"{shared_world.env['CITEWELL_ALLOW_NETWORKS']},127.0.0.1/32"
    env = {"CITEWELL_ALLOW_NETWORKS": networks, "CITEWELL_WEBHOOK_RETRY_SECONDS": "0.05,0.05,0.05"}
    with Stack(shared_world.env | env | {"CITEWELL_LOG_LEVEL": "debug"}, servers=servers) as stack:
        yield stack


@pytest.fixture
def api(allowing, world):
    with Api(allowing) as made:
        yield made


def secret(api):
    return api.ok("GET", "/v1/webhooks/secret")["secret"]


def ending(stack, owner):
    sql = "SELECT * FROM steps WHERE kind = 'webhook.send' AND owner = %s AND finished_at < now()"
    return eventually(lambda: stack.store.call(lambda tx: tx.first(sql, (owner,))))


def submit(api, receiver):
    job = {"topic": TOPICS[0], "webhook_url": receiver.url, "metadata": {"名": "值"}}
    return api.ok("POST", "/v1/jobs", json=job | SMALL)


def test_a_jobs_webhook_is_signed_for_its_key_and_retried(api, allowing):
    with Receiver(None, (302, {"Location": "/elsewhere"}), (503, {"Retry-After": "1"})) as receiver:
        job = submit(api, receiver)
        assert ending(allowing, api.owner)["state"] == "done"
    tries = receiver.received
    (event,) = {json.dumps(Webhook(secret(api)).verify(body, headers)) for body, headers, _ in tries}
    event = json.loads(event)
    assert [headers["webhook-id"] for _, headers, _ in tries] == [event["id"]] * 4
    assert event["type"] == "job.completed"
    assert event["data"] == {"id": job["id"], "status": "completed", "error": None, "metadata": {"名": "值"}}
    assert tries[3][2] - tries[2][2] >= 1
    with Api(allowing) as other, pytest.raises(WebhookVerificationError):
        Webhook(secret(other)).verify(*tries[0][:2])
    assert "is tried again" in allowing.logs()
    assert "hush" not in allowing.logs() and secret(api).removeprefix("whsec_") not in allowing.logs()


@pytest.mark.parametrize(("status", "tries"), [(410, 1), (500, 4)])
def test_a_webhook_is_given_up(api, allowing, status, tries):
    with Receiver(*[(status, {})] * 9) as receiver:
        job = submit(api, receiver)
        assert f"answered {status}" in ending(allowing, api.owner)["error"]["message"]
    assert len(receiver.received) == tries
    assert api.ok("GET", f"/v1/jobs/{job['id']}")["status"] == "completed"


def test_a_batch_tells_of_its_pause_and_its_end_but_not_of_each_job(api, world):
    with Receiver() as receiver:
        with world.script("model", lambda call: Reply(401, {"error": {"message": "Incorrect API key"}})):
            path = api.start(TOPICS[:2], webhook_url=receiver.url)
            eventually(lambda: receiver.received)
        api.ok("POST", f"{path}/resume")
        batch = api.settled(path)
        eventually(lambda: len(receiver.received) > 1)
    paused, ended = (Webhook(secret(api)).verify(body, headers) for body, headers, _ in receiver.received)
    assert (paused["type"], paused["data"]["error"]["code"]) == ("batch.paused", "bad_key")
    assert (ended["type"], ended["data"]["id"]) == ("batch.completed", batch["id"])
    assert ended["data"]["counts"] == batch["counts"]


def test_a_webhook_passes_the_address_guard(stack, world):
    with Api(stack) as api, Receiver() as receiver:
        submit(api, receiver)
        assert ending(stack, api.owner)["error"]["code"] == "private_address"
    assert receiver.received == []
