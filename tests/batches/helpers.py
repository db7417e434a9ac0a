import httpx

from tests.world import QUESTIONS, Reply

TOPICS = [QUESTIONS[name].question for name in ("fact", "date", "chinese", "forum")]
NOTHING = "zzqx"
SMALL = {"depth": "quick", "max_sections": 1, "max_pages": 2}


class Api(httpx.Client):
    def __init__(self, stack, **quota):
        made = stack.http.post("/v1/keys", json={"name": "batches", **quota}).json()
        self.owner, self.key = made["id"], made["key"]
        super().__init__(
            base_url=stack.url, headers={"Authorization": f"Bearer {self.key}"}, timeout=150, trust_env=False
        )

    def ok(self, method, path, **arguments):
        reply = self.request(method, path, **arguments)
        assert reply.is_success, reply.text
        return reply.json()

    def start(self, topics, **options):
        """Returns the batch's path."""
        return (
            "/v1/batches/" + self.ok("POST", "/v1/batches", json={"topics": topics} | SMALL | options)["id"]
        )

    def settled(self, path):
        batch = self.ok("GET", path, params={"wait": 120})
        assert batch["status"] != "running"
        return batch

    def listed(self, path, **params):
        return self.ok("GET", path, params={"limit": 1000, **params})["data"]


def finding_nothing(world, word):
    return world.script("search", lambda call: Reply(body={"results": []}) if word in call.query else None)


def counts(batch):
    return {status: count for status, count in batch["counts"].items() if count and status != "total"}
