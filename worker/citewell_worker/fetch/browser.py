"""Chromium, for pages that show their content only after a script has run."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from citewell.errors import Refused
from citewell_worker.engine.contract import Attempt
from citewell_worker.fetch.http import Target

if TYPE_CHECKING:
    from playwright.async_api import Page

INSTALL = "Install Chromium (`apt install chromium`, or `playwright install chromium`), or set CITEWELL_CHROMIUM_PATH."


class NoBrowser(Refused):
    code = "no_browser"


@contextlib.asynccontextmanager
async def open_page(attempt: Attempt, target: Target) -> AsyncIterator["Page"]:
    raise NoBrowser("The browser is off.")
    yield
