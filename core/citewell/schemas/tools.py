"""The stand-alone tools, and checks of the set-up."""

from datetime import date
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from citewell.schemas.common import Input, Schema
from citewell.schemas.options import Language
from citewell.settings.base import CommaSeparated


class _ToolInput(Input):
    """Workflow tools send every value as text, and an empty one for a box that was left blank."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        values = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
        return {name: value for name, value in values.items() if value not in (None, "")}


class SearchInput(_ToolInput):
    query: str = Field("", max_length=10_000, examples=["postgres skip locked site:postgresql.org"])
    """May hold `site:`, `-site:`, `"phrase"`, `-word`, `lang:`, `after:` and `before:`."""
    count: Annotated[int, AfterValidator(lambda count: min(max(count, 1), 50))] = 10
    """Clamped to 1-50."""
    need_content: bool = False
    """Add each page's text."""
    ori_question: str | None = Field(None, max_length=10_000)
    """The question behind the query, for providers that rank by it."""
    max_chars: int = Field(8000, ge=1)
    """Of each result's `content`."""
    language: Language | None = None
    providers: Annotated[list[str], CommaSeparated] = Field([], max_length=12)
    merge: bool = False
    """Ask all the providers and merge their results, instead of trying them in order."""
    provider_options: dict[str, dict[str, Any]] = Field({})
    fresh: bool = False


class FetchInput(_ToolInput):
    url: str = Field(
        "", max_length=10_000, examples=["https://www.postgresql.org/docs/current/sql-select.html"]
    )
    max_chars: int = Field(8000, ge=1)
    fresh: bool = False


class ToolResult(Schema):
    success: bool = True
    error: str | None = None
    hint: str | None = None
    """What to do about the error."""
    code: str | None = None
    markdown: str = ""
    """The result or the error, ready for a prompt."""


class SearchResult(Schema):
    title: str
    url: str
    snippet: str
    content: str = ""
    site_name: str
    published_at: date | None = None
    authority: float | None = None
    score: float
    provider: str


class SearchOutput(ToolResult):
    query: str = ""
    results: list[SearchResult] = Field([])


class FetchOutput(ToolResult):
    url: str = ""
    title: str = ""
    content: str = ""
    truncated: bool = False
    total_chars: int = 0
    published_at: date | None = None
    method: str | None = None
    """How it was read: `http`, `browser`, `cache` or a reader's name."""


class CheckRequest(Input):
    target: str = Field(max_length=200, examples=["search:searxng"])


class Check(Schema):
    target: str
    ok: bool
    detail: str
    hint: str | None = None
    """How to mend it, where `detail` does not say."""
    seconds: float = 0
