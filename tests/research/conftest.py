import pytest

from tests.research.jobs import Jobs


@pytest.fixture
def jobs(stack, world):
    return Jobs(stack.http)
