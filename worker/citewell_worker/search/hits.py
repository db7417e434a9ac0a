"""What is asked of a search, and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any


@dataclass(frozen=True)
class Hit:
    url: str
    title: str
    snippet: str
    score: float = 0
    """From 0 to 1: the provider's own measure where it has one, else by rank."""
    published_at: date | None = None
    site: str = ""
    """The site's name where the provider gives one, else its host."""
    authority: float | None = None
    """From 0 to 4, where the provider rates sites."""
    text: str | None = None
    """The page's whole text, so that it needs no fetch."""
    private: bool = False
    """From a knowledge base, not the web."""
    provider: str = ""


@dataclass(frozen=True)
class SearchRequest:
    query: str
    """May hold operators."""
    count: int = 10
    language: str | None = None
    """A preference. The `lang:` operator is a filter."""
    include_domains: Sequence[str] = ()
    exclude_domains: Sequence[str] = ()
    after: date | None = None
    before: date | None = None
    fresh: bool = False
    options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Each provider's own options, under its name."""
    need_content: bool = True
    """Ask for pages' text from the providers that can send it."""
    question: str | None = None
    """What the query is for. DeepSeek ranks by it."""
