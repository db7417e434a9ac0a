"""A report as Markdown. Every link and mark is made here; the text of pages and models stays text."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from citewell.phrases import say
from citewell.schemas.report import Block, CitedSource, Claim, Report

_CODE = re.compile(r"(?<!`)(`{1,3})(?!`)([^\n]+?)(?<!`)\1(?!`)")
_EMPHASIS = re.compile(r"(?<![A-Za-z0-9*])(\*\*?)(?=\w)([^*\n]+)(?<=\S)\1(?![A-Za-z0-9*])")
_MARKUP = re.compile(r"[\\`*\[\]|]|(?<![^\W_])_|_(?![^\W_])|~(?=[^~]*~)|&(?=#?\w+;)")
_TAG = re.compile(r"<(?=\S)")
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[#>+=-]))")
# Chat clients turn a bare address into a link.
_ADDRESS = re.compile(r"((?:https?://|www\.)[!-_a-~]*[\w/])", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Link:
    """Where a citation's link stands in the Markdown, in code points."""

    start: int
    end: int
    source: CitedSource


def is_link(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def spans(text: str) -> list[tuple[str, bool]]:
    """A claim's text in parts, each with whether it is code."""
    parts = _CODE.split(text)
    found = [
        (part, True) if place % 3 else (_EMPHASIS.sub(r"\2", part), False)
        for place, part in enumerate(parts)
        if place % 3 != 1
    ]
    return [span for span in found if span[0]]


def _code(text: str) -> str:
    return f"```` {text} ````" if "`" in text else f"`{text}`"


def _escape(text: str) -> str:
    return "".join(
        _code(part) if place % 2 else _TAG.sub("&lt;", _MARKUP.sub(r"\\\g<0>", part))
        for place, part in enumerate(_ADDRESS.split(text))
    )


def inline(text: str) -> str:
    """One line of Markdown that shows `text` and does nothing else."""
    parts = [
        _code(part) if code and "````" not in part else _escape(part)
        for part, code in spans(" ".join(text.split()))
    ]
    # Two code spans side by side would merge their backticks.
    line = "".join(f" {part}" if place and parts[place - 1][-1:] == part[:1] == "`" else part
                   for place, part in enumerate(parts))  # fmt: skip
    return _BLOCK_START.sub(r"\1\\", line)


def _cell(text: str) -> str:
    return re.sub(r"(?<!\\)\|", r"\\|", inline(text))


def _address(url: str) -> str:
    return quote(url, safe="%/:?#@!$&'*+,;=~")


class _Writer:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.sources = {source.n: source for source in report.sources}
        self.parts: list[str] = []
        self.links: list[Link] = []
        self.length = 0

    def write(self, text: str) -> None:
        self.parts.append(text)
        self.length += len(text)

    def say(self, key: str, **values: int) -> str:
        return say(key, self.report.language, **values)

    def marks(self, claim: Claim) -> None:
        if claim.kind == "inference":
            self.write(f" *({self.say('inference')})*")
        self.write(" ")
        for number, page in dict.fromkeys((cited.source, cited.page_number) for cited in claim.citations):
            source, start = self.sources[number], self.length
            label = f"[{number}, {self.say('page_number', number=page)}]" if page else f"[{number}]"
            if is_link(source.url):
                self.write(f"[{label}]({_address(source.url)})")
                self.links.append(Link(start, self.length, source))
            else:
                self.write(label)

    def block(self, block: Block) -> None:
        claims = [self.report.claims[place] for place in block.claims]
        if block.kind == "table":
            self.write(f"| {' | '.join(map(_cell, block.header))} |\n|{' --- |' * len(block.header)}")
        for place, claim in enumerate(claims):
            if block.kind == "table":
                self.write(f"\n| {' | '.join(map(_cell, claim.cells or []))}")
            elif block.kind == "paragraph":
                self.write((" " if place else "") + inline(claim.text))
            elif block.kind == "code":
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", claim.text))])
                self.write(("\n\n" if place else "") + f"{fence}\n{claim.text}\n{fence}\n")
            elif block.kind == "quote":
                # A line break inside a paragraph is only wrapping; one before an item starts a new line.
                lines = re.split(r"\n\s*\n|\n(?=\s*(?:[-*+|]|\d+[.)]) )", claim.text)
                self.write(("\n\n> " if place else "> ") + "\n>\n> ".join(map(inline, lines)))
            else:
                marker = f"{place + 1}." if block.kind == "numbered" else "-"
                self.write(("\n" if place else "") + f"{marker} {inline(claim.text)}")
            self.marks(claim)
            if block.kind == "table":
                self.write(" |")
        self.write("\n\n")

    def source(self, source: CitedSource) -> None:
        title = inline(source.title or source.site)
        if is_link(source.url):
            title = f"[{title}]({_address(source.url)})"
        notes = [inline(source.site)] if source.kind != "document" and source.site else []
        notes += [source.published_at.isoformat()] if source.published_at else []
        notes += [self.say(source.kind)] if source.kind != "web" else []
        self.write(f"{source.n}. {' · '.join([title, *notes])}\n")


def markdown(report: Report) -> tuple[str, list[Link]]:
    """The report's text, whatever its `markdown` field holds, and its citation links in order."""
    out = _Writer(report)
    out.write(f"# {inline(report.title)}\n\n")
    if report.mode == "digest":
        out.write(f"*{out.say('digest')}*\n\n")
    for section in report.sections:
        if section.title:
            out.write(f"## {inline(section.title)}\n\n")
        for block in section.blocks:
            out.block(block)
    if report.gaps:
        out.write(f"## {out.say('gaps')}\n\n" + "".join(f"- {inline(gap)}\n" for gap in report.gaps) + "\n")
    out.write(f"## {out.say('sources')}\n\n")
    for source in report.sources:
        out.source(source)
    if report.mode == "written" or report.removed:
        out.write(f"\n*{out.say('counts', **report.counts.model_dump())}*\n")
    return "".join(out.parts), out.links
