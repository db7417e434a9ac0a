import pytest

from tests.batches.helpers import Api


@pytest.fixture
def api(stack, world):
    """A key of its own, so that no test sees another's batches or history."""
    with Api(stack) as made:
        yield made
