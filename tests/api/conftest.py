import httpx
import pytest

from tests.support import Stack, no_search


@pytest.fixture(scope="session")
def api(servers):
    """An API with no worker, so that jobs stay as the test leaves them and nothing goes out."""
    with Stack(no_search(), workers=0, servers=servers) as running:
        yield running


@pytest.fixture
def new_user(api):
    """Makes a client with a key of its own."""
    clients = []

    def make(**fields):
        key = api.http.post("/v1/keys", json={"name": "test", **fields}).json()
        client = httpx.Client(
            base_url=api.url, headers={"Authorization": f"Bearer {key['key']}"}, trust_env=False
        )
        client.key, client.owner = key["key"], key["id"]
        clients.append(client)
        return client

    yield make
    for client in clients:
        client.close()


@pytest.fixture
def user(new_user):
    return new_user()
