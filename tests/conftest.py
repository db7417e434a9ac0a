import os

import pytest

from citewell.settings import load_settings
from citewell.store.db import Store
from tests.support import Stack, TestServers, clean_environment, no_search
from tests.support.servers import put_servers_on_path


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """No test sees the developer's settings, `.env` or data folder."""
    put_servers_on_path()
    folder = tmp_path_factory.mktemp("working")
    clean = clean_environment({"CITEWELL_HOME": folder / "home"})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for name in os.environ.keys() - clean.keys():
            patch.delenv(name)
        for name, value in clean.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def servers():
    with TestServers() as running:
        yield running


@pytest.fixture
def env(servers):
    """The variables behind `settings`: a fresh, migrated database and an empty Redis database."""
    values = servers.fresh()
    yield values | no_search() | {"CITEWELL_API_KEY": "cw_" + "a" * 43, "CITEWELL_SECRET_KEY": "s" * 43}
    servers.drop(values)


@pytest.fixture
def settings(env):
    return load_settings(env)


@pytest.fixture
def store(settings):
    opened = Store(settings)
    yield opened
    opened.close()


@pytest.fixture(scope="session")
def shared_world():
    from tests.world import World

    with World() as running:
        yield running


@pytest.fixture
def world(shared_world):
    """The world that `stack` talks to, as new."""
    shared_world.reset()
    yield shared_world
    shared_world.reset()


@pytest.fixture(scope="session")
def stack(servers, shared_world):
    """A test may restart its API, but leaves it running."""
    chat = {"CITEWELL_CHAT_CONFIRM_PLANS": "true", "CITEWELL_CHAT_DISCONNECT_SECONDS": "1"}
    with Stack(shared_world.env | chat, servers=servers) as running:
        yield running


@pytest.fixture(scope="session")
def api(servers):
    """An API with no worker, so that jobs stay as the test leaves them and nothing goes out."""
    with Stack(no_search(), workers=0, servers=servers) as running:
        yield running


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for value in getattr(item, "funcargs", {}).values():
            if isinstance(value, Stack):
                report.sections.append(("The stack's logs", value.logs()[-10_000:]))
    return report
