"""What a reader service's adapter is."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from citewell.errors import Refused
from citewell_worker.wire import Call

PAGE_SECONDS = 30
"""How long a reader is asked to spend on a page."""


@dataclass(frozen=True)
class Text:
    title: str | None
    markdown: str
    published: Any = None


@dataclass(frozen=True)
class Reader:
    label: str
    url: str
    """The default address."""
    read: Callable[[Call, str, bool], Awaitable[Text]]
    """Takes the page's address, and whether the reader must pass over its own cache."""


def page_failed(call: Call, detail: str = "") -> Refused:
    """The page's failure, which says nothing of the reader's health."""
    return Refused(f"{call.label} could not read the page{detail}.")
