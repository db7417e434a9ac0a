import httpx
import pytest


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
