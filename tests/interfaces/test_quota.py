from citewell.store import keys


def test_tools_and_direct_replies_count_against_a_quota(stack, world):
    key = stack.http.post("/v1/keys", json={"name": "limited", "jobs_per_day": 1}).json()

    def post(path, **body):
        return stack.http.post(f"/v1/{path}", json=body, headers={"Authorization": f"Bearer {key['key']}"})

    def chat(model, content):
        return post("chat/completions", model=model, messages=[{"role": "user", "content": content}])

    for _ in range(keys.CALLS_PER_JOB - 3):
        stack.store.call(keys.charge_call, key["id"])
    url = world.add_page("/kiln.md", "The kiln is fired for nine hours. " * 20, "text/markdown")
    assert post("tools/search", query="ferry").json()["success"]
    assert post("tools/fetch", url=url).json()["success"]
    assert chat("citewell-chat", "Write a poem").is_success

    assert post("tools/search", query="kiln").json()["code"] == "over_quota"
    assert post("tools/fetch", url=url).json()["code"] == "over_quota"
    assert chat("citewell-chat", "Write another poem").status_code == 429
    assert chat("citewell-search", "ferry").is_success
    assert post("jobs", topic="One too many").status_code == 429

    yesterday = "UPDATE keys SET counted_day = counted_day - 1 WHERE id = %s"
    stack.store.call(lambda tx: tx.execute(yesterday, (key["id"],)))
    assert post("tools/search", query="ferry").json()["success"]
    stack.store.call(keys.refund, key["id"])
    assert [post("jobs", topic="ferry", depth="quick").status_code for _ in range(2)] == [202, 429]
    stack.client.revoke_key(key["id"])
