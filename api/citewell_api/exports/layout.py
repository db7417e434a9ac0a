"""A report as parts made of runs of text, which each format only has to draw."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from citewell.phrases import say
from citewell.render import is_link, spans
from citewell.schemas.report import Block, Citation, CitedSource, Claim, Report

# XML cannot hold these, and no font draws them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass
class Run:
    text: str
    style: Literal["plain", "code", "cite", "note"] = "plain"
    url: str | None = None
    passage: str | None = None
    """The name of the passage that a citation stands for, or that this run quotes."""

    def __post_init__(self) -> None:
        self.text = _CONTROLS.sub(" ", self.text)
        self.url = self.url if self.url and is_link(self.url) and not _CONTROLS.search(self.url) else None


Line = list[Run]


@dataclass
class Part:
    kind: str
    """A block's kind, or `title`, `heading`, `notice` or `source`."""
    lines: list[Line]
    """One, but for the items of a list and the cells of a table, whose first row is its header."""
    columns: int = 0
    passages: list[Run] = field(default_factory=list)
    """What the report cites from a source."""


def sentence_gap(language: str) -> str:
    return "" if language.startswith(("zh", "ja")) else " "


def table_rows(report: Report, block: Block) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, all as wide as the widest."""
    claims = [report.claims[position] for position in block.claims]
    rows = [block.header, *(claim.cells or [claim.text] for claim in claims)]
    width = max(map(len, rows))
    header, *body = [row + [""] * (width - len(row)) for row in rows]
    return header, body


def parts(report: Report) -> list[Part]:
    found = [Part("title", [[Run(report.title)]])]
    if report.mode == "digest":
        found.append(Part("notice", [[Run(say("digest", report.language))]]))
    for section in report.sections:
        if section.title:
            found.append(Part("heading", [[Run(section.title)]]))
        found += [part for block in section.blocks if block.claims for part in _block(report, block)]
    if report.gaps:
        found.append(Part("heading", [[Run(say("gaps", report.language))]]))
        found.append(Part("list", [[Run(gap)] for gap in report.gaps]))
    if report.sources:
        found.append(Part("heading", [[Run(say("sources", report.language))]]))
        found += _sources(report)
    if report.mode == "written":
        found.append(Part("notice", [[Run(say("counts", report.language, **report.counts.model_dump()))]]))
    return found


def _block(report: Report, block: Block) -> Iterator[Part]:
    claims = [report.claims[position] for position in block.claims]
    if block.kind == "table":
        header, rows = table_rows(report, block)
        cells = [_text(name) for name in header]
        for claim, row in zip(claims, rows, strict=True):
            cells += [*map(_text, row[:-1]), _text(row[-1]) + _marks(report, claim)]
        yield Part("table", cells, columns=len(header))
    elif block.kind == "code":
        for claim in claims:
            yield Part("code", [[Run(claim.text, "code"), *_marks(report, claim)]])
    else:
        lines = [
            ([Run(claim.text)] if claim.verbatim else _text(claim.text)) + _marks(report, claim)
            for claim in claims
        ]
        if block.kind == "paragraph":
            gap = Run(sentence_gap(report.language))
            yield Part("paragraph", [[run for line in lines for run in (gap, *line)][1:]])
        elif block.kind == "quote":
            yield from (Part("quote", [line]) for line in lines)
        else:
            yield Part(block.kind, lines)


def _text(text: str) -> Line:
    return [Run(part, "code" if is_code else "plain") for part, is_code in spans(text)]


def _marks(report: Report, claim: Claim) -> Line:
    urls = {source.n: source.url for source in report.sources}
    marks: dict[str, Run] = {}
    for cited in claim.citations:
        page = (
            f", {say('page_number', report.language, number=cited.page_number)}" if cited.page_number else ""
        )
        label = f"[{cited.source}{page}]"
        marks.setdefault(label, Run(label, "cite", urls[cited.source], _passage_name(cited)))
    note = [Run(f" ({say('inference', report.language)})", "note")] if claim.kind == "inference" else []
    return [*note, *marks.values()]


def _passage_name(cited: Citation) -> str:
    return f"{cited.page_id}-{cited.start}-{cited.end}"


def _sources(report: Report) -> Iterator[Part]:
    quotes: dict[int, dict[str, str]] = {source.n: {} for source in report.sources}
    for claim in report.claims:
        for cited in claim.citations:
            quotes[cited.source][_passage_name(cited)] = cited.quote
    for source in report.sources:
        line = [Run(f"[{source.n}] "), Run(source.title or source.url, url=source.url)]
        if about := _about(source, report.language):
            line.append(Run(f" · {about}", "note"))
        passages = [Run(quote, passage=name) for name, quote in quotes[source.n].items()]
        yield Part("source", [line], passages=passages)


def _about(source: CitedSource, language: str) -> str:
    facts = [
        source.published_at,
        source.kind != "web" and say(source.kind, language),
        is_link(source.url) and source.url,
    ]
    return " · ".join(str(fact) for fact in facts if fact)
