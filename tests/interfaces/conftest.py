import openai
import pytest

from tests.support import Stack

SETTINGS = {"CITEWELL_CHAT_CONFIRM_PLANS": "true", "CITEWELL_CHAT_DISCONNECT_SECONDS": "1"}


@pytest.fixture(scope="session")
def server(servers, shared_world):
    """A stack of these tests' own, since they restart its API."""
    with Stack(shared_world.env | SETTINGS, servers=servers) as running:
        yield running


@pytest.fixture
def client(server, world):
    """The real SDK, with a new key and so no jobs."""
    key = server.http.post("/v1/keys", json={"name": "test"}).json()["key"]
    with openai.OpenAI(
        base_url=f"{server.url}/v1", api_key=key, max_retries=0, timeout=60, _strict_response_validation=True
    ) as sdk:
        yield sdk


@pytest.fixture
def jobs(server, client):
    """Lists the client's jobs, newest first."""
    headers = {"Authorization": f"Bearer {client.api_key}"}
    return lambda: server.http.get("/v1/jobs", headers=headers).json()["data"]
