import pytest

from tests.batches.helpers import NOTHING, Api, finding_nothing


@pytest.fixture
def api(stack, world):
    """A key of its own, so that no test sees another's batches or history."""
    with Api(stack) as made, finding_nothing(world, NOTHING):
        yield made
