"""What a person can ask of a job."""

import json
import re
from datetime import date
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StringConstraints, model_validator

from citewell.schemas.common import Input

Depth = Literal["quick", "standard", "deep"]
MAX_SCHEMA_CHARS = 20_000


def _domain(value: str) -> str:
    """People paste whole addresses and wildcards where a domain is wanted."""
    host = urlsplit(value if "//" in value else f"//{value}").hostname or ""
    host = host.removeprefix("*").strip(".").removeprefix("www.")
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", host):
        raise ValueError("must be a domain, such as example.com")
    return host.encode("idna").decode()


def _web_address(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be an http or https address")
    return value


def _not_blank(value: str) -> str:
    if not any(character.isprintable() and not character.isspace() for character in value):
        raise ValueError("must not be empty")
    return value


def _references(node: Any) -> list[Any]:
    if isinstance(node, dict):
        own = [node[word] for word in ("$ref", "$dynamicRef") if isinstance(node.get(word), str)]
        return own + _references(list(node.values()))
    return [found for item in node for found in _references(item)] if isinstance(node, list) else []


def _object_schema(schema: dict[str, Any]) -> dict[str, Any]:
    import jsonschema

    if len(json.dumps(schema)) > MAX_SCHEMA_CHARS:
        raise ValueError(f"must be at most {MAX_SCHEMA_CHARS:,} characters")
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except (jsonschema.SchemaError, RecursionError) as error:
        raise ValueError(f"is not a JSON Schema: {getattr(error, 'message', 'nested too deeply')}") from None
    if not schema.get("properties"):
        raise ValueError('must describe an object; give a list a name, as in {"properties": {"items": LIST}}')
    if not all(reference.startswith("#") for reference in _references(schema)):
        raise ValueError("may refer only to its own parts")
    return schema


Domain = Annotated[str, StringConstraints(max_length=2000), AfterValidator(_domain)]
WebAddress = Annotated[str, StringConstraints(max_length=8192), AfterValidator(_web_address)]
Language = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*$", max_length=35)]
Line = Annotated[str, StringConstraints(max_length=500), AfterValidator(_not_blank)]
Topic = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=10_000), AfterValidator(_not_blank)
]


class Turn(Input):
    role: Literal["user", "assistant"]
    content: str = Field(max_length=200_000)


class JobOptions(Input):
    depth: Depth = "standard"
    instructions: str | None = Field(None, max_length=10_000)
    """Steering in plain words, such as "official sources only"."""
    history: list[Turn] = Field([], max_length=200)
    """The conversation that led to the topic."""
    language: Language | None = None
    """The report's language, such as `en` or `zh-Hant`. By default the question's."""
    search_languages: list[Language] = Field([], max_length=8)
    include_domains: list[Domain] = Field([], max_length=300)
    exclude_domains: list[Domain] = Field([], max_length=300)
    after: date | None = None
    """Leave out pages published before this day."""
    before: date | None = None
    """Leave out pages published after this day."""
    words: int | None = Field(None, ge=50, le=20_000)
    sections: list[Line] = Field([], max_length=20)
    """Titles of sections that the report must have."""
    max_sections: int | None = Field(None, ge=1, le=20)
    queries_per_section: int | None = Field(None, ge=1, le=10)
    max_rounds: int | None = Field(None, ge=1, le=20)
    max_pages: int | None = Field(None, ge=1, le=2000)
    max_tokens: int | None = Field(None, ge=1, le=1_000_000_000)
    max_cost: float | None = Field(None, gt=0)
    """In US dollars."""
    max_seconds: float | None = Field(None, ge=1, le=7 * 86_400)
    urls: list[WebAddress] = Field([], max_length=200)
    """Pages to read, whatever the search finds."""
    documents: list[Line] = Field([], max_length=10_000)
    """Ids of uploaded documents."""
    collections: list[Line] = Field([], max_length=20)
    web: bool | None = None
    """Search the web. By default, only when no documents or collections are given."""
    confirm: bool = False
    """Wait for the plan to be approved."""
    parent: Line | None = None
    """A finished job whose evidence this one reuses."""
    exclude_sources: list[Annotated[str, StringConstraints(max_length=8192)]] = Field([], max_length=500)
    """The `url` of each source to leave out."""
    output_schema: Annotated[dict[str, Any], AfterValidator(_object_schema)] | None = None
    """A JSON Schema for the report's `data`."""
    format: Literal["report", "sections"] = "report"
    """`sections` stops after the research, with no prose."""
    fresh: bool = False
    """Use no cached page or search result."""
    providers: list[Line] = Field([], max_length=12)
    """Search providers to use. By default, all that are configured."""
    provider_mode: Literal["fallback", "merge"] = "fallback"
    provider_options: dict[str, dict[str, Any]] = {}
    webhook_url: WebAddress | None = None
    """Told when the work ends."""
    metadata: dict[Line, Annotated[str, StringConstraints(max_length=2000)]] = Field({}, max_length=50)

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.after and self.before and self.after > self.before:
            raise ValueError("`after` must not be later than `before`")
        if self.max_sections and len(self.sections) > self.max_sections:
            raise ValueError("`sections` lists more than `max_sections`")
        if self.web is False and not (self.urls or self.documents or self.collections or self.parent):
            raise ValueError("with `web` off, give `urls`, `documents`, `collections` or a `parent`")
        return self

    @property
    def searches_web(self) -> bool:
        return not (self.documents or self.collections) if self.web is None else self.web


class JobRequest(JobOptions):
    topic: Topic = Field(examples=["How do the main Postgres job queues recover from a killed worker?"])
