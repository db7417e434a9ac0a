"""A job's options as keyword arguments. `citewell.schemas.options.JobOptions` describes each one."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Literal, TypedDict

from pydantic import BaseModel

from citewell.schemas.options import Depth, Turn


class Options(TypedDict, total=False):
    depth: Depth
    instructions: str | None
    history: list[Turn] | list[dict[str, str]]
    language: str | None
    search_languages: list[str]
    include_domains: list[str]
    exclude_domains: list[str]
    after: date | str | None
    before: date | str | None
    words: int | None
    sections: list[str]
    max_sections: int | None
    queries_per_section: int | None
    max_rounds: int | None
    max_pages: int | None
    max_tokens: int | None
    max_cost: float | None
    max_seconds: float | None
    urls: list[str]
    documents: list[str]
    collections: list[str]
    web: bool | None
    confirm: bool
    parent: str | None
    exclude_sources: list[str]
    output_schema: dict[str, Any] | type[BaseModel] | None
    format: Literal["report", "sections"]
    fresh: bool
    providers: list[str]
    provider_mode: Literal["fallback", "merge"]
    provider_options: dict[str, dict[str, Any]]
    webhook_url: str | None
    metadata: dict[str, str]


def as_body(options: Mapping[str, Any]) -> dict[str, Any]:
    schema = options.get("output_schema")
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return {**options, "output_schema": schema.model_json_schema()}
    return dict(options)
