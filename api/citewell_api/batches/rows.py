"""A batch's results, read a few at a time, and as the cells of a table."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from citewell.schemas.batches import Batch
from citewell.schemas.jobs import Spend
from citewell.store import batches
from citewell.store.db import Store
from citewell.topics.table import distinct
from citewell_api.exports import file_name

_MOST_FIELDS = 2000


def report_file(position: int, topic: str, job_id: str, format: str) -> str:
    """Sorts in input order."""
    return f"{position:05}-{file_name(topic, job_id)}.{'json' if format == 'sections' else 'md'}"


@dataclass
class Result:
    position: int
    job_id: str
    topic: str
    cells: list[str]
    status: str
    error: dict[str, str] | None
    usage: dict[str, Any]
    body: str | None
    """The report as JSON, or the research of a `sections` job."""


def results(store: Store, owner: str, batch: Batch) -> Iterator[Result]:
    """No transaction stays open while rows are written."""
    after = 0
    while after < batch.counts.total:
        rows = store.call(batches.results_of, owner, batch.id, after)
        yield from (Result(**row) for row in rows)
        after = rows[-1]["position"]


def _fields(schema: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """An object within an object gives a column for each of its own fields."""
    if not (isinstance(schema, dict) and schema.get("properties")):
        yield path
        return
    for name, part in schema["properties"].items():
        yield from _fields(part, (*path, name))


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return "; ".join(map(_text, value))
    return json.dumps(value, ensure_ascii=False)


def _value_and_sources(report: dict[str, Any], path: tuple[str, ...]) -> list[str]:
    value = report.get("data")
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    pointer = "".join(f"/{name.replace('~', '~0').replace('/', '~1')}" for name in path)
    cited = {
        citation["source"]
        for at, citations in report.get("data_citations", {}).items()
        if f"{at}/".startswith(f"{pointer}/")
        for citation in citations
    }
    urls = (source["url"] for source in report.get("sources", []) if source["n"] in cited)
    return [_text(value), "\n".join(urls)]


def _report_cells(report: dict[str, Any]) -> list[str]:
    opening = [section for section in report["sections"] if not section["title"]]
    places = [place for section in opening for block in section["blocks"] for place in block["claims"]]
    gap = "" if report["language"].startswith(("zh", "ja")) else " "
    return [
        gap.join(report["claims"][place]["text"] for place in places),
        "\n".join(f"[{source['n']}] {source['url']}" for source in report["sources"]),
        "\n".join(report["gaps"]),
        report["markdown"],
    ]


def _research_cells(research: dict[str, Any]) -> list[str]:
    sections = research["sections"]
    searches = research["initial_responses"] + [one for part in sections for one in part["search_responses"]]
    return [
        "\n".join(section["title"] for section in sections),
        "\n".join(search["query"] for search in searches),
        "\n".join(dict.fromkeys(result["url"] for search in searches for result in search["results"])),
    ]


class Sheet:
    """The input's columns, then ours. One of ours that has the name of an input column gets a number."""

    def __init__(self, store: Store, owner: str, batch: Batch, *, reports: bool = True) -> None:
        stored = store.call(batches.owned, owner, batch.id, "output_schema, input->>'column' AS topic_column")
        self._is_research = batch.format == "sections"
        self._with_topic = stored["topic_column"] is None
        schema = None if self._is_research else stored["output_schema"]
        self._fields = list(_fields(json.loads(schema)))[:_MOST_FIELDS] if schema else []
        found = ["sections", "queries", "sources"] if self._is_research else ["answer", "sources", "gaps"]
        self._found = found + ["report"] * (reports and not self._is_research)
        self.columns = distinct(
            [
                *batch.columns,
                *["topic"] * self._with_topic,
                *("status", "error"),
                *(".".join(path) + suffix for path in self._fields for suffix in ("", " sources")),
                *self._found,
                *("tokens", "cost", "job_id"),
                *["file"] * (not reports),
            ]
        )

    def cells(self, result: Result) -> list[str]:
        """Without `reports`, the caller adds the file's name."""
        body = orjson.loads(result.body) if result.body else {}
        found = (_research_cells if self._is_research else _report_cells)(body) if body else [""] * 4
        usage = Spend(**result.usage)
        return [
            *result.cells,
            *[result.topic] * self._with_topic,
            *(result.status, result.error["message"] if result.error else ""),
            *(cell for path in self._fields for cell in _value_and_sources(body, path)),
            *found[: len(self._found)],
            *(str(usage.tokens), "" if usage.cost is None else f"{usage.cost:.6f}", result.job_id),
        ]
