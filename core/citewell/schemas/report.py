from datetime import date
from typing import Any, Literal

from citewell.schemas.common import Schema


class Citation(Schema):
    source: int
    page_id: str
    start: int
    end: int
    quote: str
    """Always equal to `page.text[start:end]`."""
    page_number: int | None = None
    """In a PDF."""


class Claim(Schema):
    section: str
    text: str
    """Plain text, in which backticks mark code."""
    kind: Literal["supported", "inference"]
    citations: list[Citation]
    verbatim: bool = False
    """A passage shown as it stands, not a model's sentence."""
    cells: list[str] | None = None
    """For a table row."""


class Removed(Schema):
    section: str
    text: str
    reason: str


class CitedSource(Schema):
    n: int
    url: str
    title: str
    site: str
    published_at: date | None
    kind: Literal["web", "document", "snippet"] = "web"
    """`snippet` is a search result whose page could not be read."""


class Block(Schema):
    kind: Literal["paragraph", "list", "numbered", "table", "quote", "code"]
    claims: list[int]
    """Positions in the report's `claims`: sentences, items or rows."""
    header: list[str] = []


class ReportSection(Schema):
    title: str
    """Empty for the opening answer."""
    blocks: list[Block]


class Counts(Schema):
    supported: int
    inference: int
    removed: int


class Report(Schema):
    title: str
    mode: Literal["written", "digest"]
    language: str
    markdown: str
    sections: list[ReportSection]
    claims: list[Claim]
    removed: list[Removed]
    sources: list[CitedSource]
    gaps: list[str]
    counts: Counts
    data: dict[str, Any] | None = None
    """The answer in the job's `output_schema`, with null for what was not found."""
    data_citations: dict[str, list[Citation]] = {}
    """By JSON Pointer into `data`."""


class Result(Schema):
    title: str
    url: str
    content: str
    raw_content: str | None = None
    score: float


class Query(Schema):
    query: str


class SearchResponse(Query):
    results: list[Result]


class ResearchedSection(Schema):
    title: str
    description: str
    search_queries: list[Query]
    search_responses: list[SearchResponse]


class Research(Schema):
    """What a job found, without prose."""

    title: str
    initial_queries: list[Query]
    initial_responses: list[SearchResponse]
    sections: list[ResearchedSection]
