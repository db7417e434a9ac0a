import pytest

from tests.engine.rig import Rig


@pytest.fixture(scope="package")
def rig(servers, tmp_path_factory):
    """Two workers that the tests share, and so must not harm."""
    with Rig(servers.fresh(), tmp_path_factory.mktemp("rig")) as running:
        running.start(2, CITEWELL_RATE_LIMIT_WAIT_SECONDS="2", OPENAI_API_KEY="sk-very-secret")
        yield running
