import pytest
from playwright.sync_api import sync_playwright

from tests.dashboard.browsing import Visitor, launch


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright is up, `asyncio.run` fails in this thread."""
    with sync_playwright() as playwright, launch(playwright) as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a browser of its own on a stack. The test fails if that logs an error or calls another host."""
    visitors = []

    def open_on(stack, key=None, **options):
        visitors.append(Visitor(browser, stack.url, key, **options))
        return visitors[-1]

    yield open_on
    for visitor in visitors:
        visitor.page.context.close()
    assert [fault for visitor in visitors for fault in visitor.faults] == []


@pytest.fixture
def member(stack):
    """A key of the test's own, so that it sees no other test's jobs."""
    return stack.http.post("/v1/keys", json={"name": "analyst"}).json()


@pytest.fixture
def visitor(visit, stack, world, member):
    return visit(stack, member["key"])


@pytest.fixture
def page(visitor):
    return visitor.page
