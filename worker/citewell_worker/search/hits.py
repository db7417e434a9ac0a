"""What is asked of a search, and what comes back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from citewell_worker.search.urls import canonical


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


def merge(lists: Iterable[Sequence[Hit]]) -> list[Hit]:
    """One hit a page. Providers' scores do not compare, so ranks are fused: agreement lifts a page."""
    best: dict[str, Hit] = {}
    votes: dict[str, float] = {}
    for hits in lists:
        for rank, hit in enumerate(hits):
            key = canonical(hit.url)
            first = best.get(key, hit)
            best[key] = replace(
                first,
                score=max(first.score, hit.score),
                published_at=first.published_at or hit.published_at,
                authority=hit.authority if first.authority is None else first.authority,
                text=first.text or hit.text,
            )
            votes[key] = votes.get(key, 0) + 1 / (10 + rank)
    return [best[key] for key in sorted(best, key=lambda key: -votes[key])]
