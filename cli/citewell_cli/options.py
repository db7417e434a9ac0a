"""The options that steer a job, for every command that starts one."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from citewell.errors import Invalid

F = TypeVar("F", bound=Callable[..., Any])

# Flag, JobOptions field, what its value is, help. A value ending in "..." may be given several times.
_VALUES = [
    ("--instructions", "instructions", "TEXT", 'Steering in plain words, such as "official sources only".'),
    ("--language", "language", "CODE", "The report's language, such as en or zh. Default: the question's."),
    ("--search-language", "search_languages", "CODE,...", "Languages to search in."),
    ("--include-domain", "include_domains", "DOMAIN,...", "Use only these sites."),
    ("--exclude-domain", "exclude_domains", "DOMAIN,...", "Never use these sites."),
    ("--exclude-source", "exclude_sources", "URL...", "Leave out this source. Repeatable."),
    ("--after", "after", "YYYY-MM-DD", "Leave out pages published before this day."),
    ("--before", "before", "YYYY-MM-DD", "Leave out pages published after this day."),
    ("--collection", "collections", "NAME,...", "Research these collections."),
    ("--section", "sections", "TITLE...", "A section that the report must have. Repeatable."),
    ("--words", "words", "N", "The report's length."),
    ("--max-sections", "max_sections", "N", "The most sections in the outline."),
    ("--queries-per-section", "queries_per_section", "N", "Searches for each section."),
    ("--max-rounds", "max_rounds", "N", "The most rounds of research for a section."),
    ("--max-pages", "max_pages", "N", "The most pages to read."),
    ("--max-tokens", "max_tokens", "N", "A budget in model tokens."),
    ("--max-cost", "max_cost", "USD", "A budget in US dollars."),
    ("--max-seconds", "max_seconds", "N", "A budget in time."),
    ("--schema", "output_schema", "FILE", "A JSON Schema, in a file or inline, for the report's data."),
    ("--provider", "providers", "NAME,...", "Search providers to use. Default: all that are configured."),
    ("--provider-mode", "provider_mode", "fallback|merge", "Try providers in turn, or merge their hits."),
    ("--provider-options", "provider_options", "JSON", "Options for each provider, in a file or inline."),
    ("--webhook-url", "webhook_url", "URL", "Told when the work ends."),
    ("--metadata", "metadata", "NAME=VALUE...", "Your own label. Repeatable."),
]
_OPTIONS = [
    click.option(
        "--depth",
        type=click.Choice(["quick", "standard", "deep"], case_sensitive=False),
        help="How far to go. Default: standard.",
    ),
    click.option(
        "--web/--no-web", default=None, help="Search the web. Default: unless files or collections are given."
    ),
    click.option("--fresh", is_flag=True, default=None, help="Use no cached page or search result."),
    *(
        click.option(
            flag,
            field,
            metavar=value.removesuffix("...") if "," not in value else value,
            multiple=value.endswith("..."),
            help=text,
        )
        for flag, field, value, text in _VALUES
    ),
]


def job_options(function: F) -> F:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def _json(flag: str, text: str) -> Any:
    try:
        return json.loads(text if text.lstrip().startswith("{") else Path(text).expanduser().read_bytes())
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{flag}: this is not JSON: {error}") from None


def _pairs(items: list[str]) -> dict[str, str]:
    if not all("=" in item for item in items):
        raise Invalid("--metadata: write it as NAME=VALUE")
    return dict(item.split("=", 1) for item in items)


def given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, checked and by their `JobOptions` names."""
    from pydantic import ValidationError

    from citewell.client.errors import invalid
    from citewell.schemas.options import JobOptions

    values = {name: value for name, value in arguments.items() if value not in (None, ())}
    for flag, field, kind, _ in _VALUES:
        if field not in values:
            continue
        if kind.endswith(",..."):
            values[field] = [part.strip() for part in ",".join(values[field]).split(",") if part.strip()]
        elif kind in ("FILE", "JSON"):
            values[field] = _json(flag, values[field])
        elif field == "metadata":
            values[field] = _pairs(values[field])
    try:
        # Whether `web` may be off depends on files that have not been uploaded yet.
        checked = JobOptions.model_validate(values | {"web": None})
    except ValidationError as error:
        raise invalid(error, {field: flag for flag, field, _, _ in _VALUES}) from None
    return checked.model_dump(mode="json", exclude_unset=True, exclude_none=True) | (
        {"web": values["web"]} if "web" in values else {}
    )
