import openai
import pytest


@pytest.fixture
def client(stack, world):
    """The real SDK, with a new key and so no jobs. The test fails if the server logs a crash."""
    crashes = stack.logs().count("Traceback")
    key = stack.http.post("/v1/keys", json={"name": "test"}).json()["key"]
    with openai.OpenAI(
        base_url=f"{stack.url}/v1", api_key=key, max_retries=0, timeout=60, _strict_response_validation=True
    ) as sdk:
        yield sdk
    assert stack.logs().count("Traceback") == crashes


@pytest.fixture
def jobs(stack, client):
    """Lists the client's jobs, newest first."""
    headers = {"Authorization": f"Bearer {client.api_key}"}
    return lambda: stack.http.get("/v1/jobs", headers=headers).json()["data"]
