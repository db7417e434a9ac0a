"""The adapter under the real engine and research loop."""

from tests.support import Stack
from tests.world import QUESTIONS, Reply


def run(stack, **options):
    body = {"topic": QUESTIONS["fact"].question, "depth": "standard", "fresh": True, **options}
    job = stack.http.post("/v1/jobs", json=body).json()
    return stack.http.get(f"/v1/jobs/{job['id']}", params={"wait": 60}, timeout=90).json()


def test_jobs_finish_on_a_small_fussy_server_and_keep_to_a_budget(world, servers):
    def fussy(request):
        if request.schema:
            return Reply(400, {"error": {"message": "This response_format type is unavailable now"}})
        if "temperature" in request.body:
            return Reply(400, {"error": {"message": "Unsupported value: 'temperature'"}})
        return None

    world.configure(context_tokens=4096)
    with Stack(world.env, workers=1, servers=servers) as stack, world.script("model", fussy):
        job = run(stack)
        assert job["status"] == "completed"
        answered = [request for request in world.ledger("model") if request.status == 200]
        assert job["usage"]["calls"] == len(answered)
        assert job["usage"]["input_tokens"] == sum(request.tokens_in for request in answered)
        assert {"plan", "write", "verify"} <= job["usage"]["roles"].keys()

        world.clear()
        budget = (job["usage"]["input_tokens"] + job["usage"]["output_tokens"]) // 3
        assert run(stack, max_tokens=budget)["status"] in ("completed", "partial")
        assert 0 < sum(request.tokens for request in world.ledger("model")) <= budget
        assert {request.status for request in world.ledger("model")} == {200}
