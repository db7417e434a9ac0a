"""Reading what a model wrote: Markdown in, plain claims out. No link, image or HTML gets through."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from citewell_worker.research.state import BlockKind, Draft, Span
from citewell_worker.text.passages import sentences
from citewell_worker.text.terms import fold

_MARKDOWN = (
    MarkdownIt("commonmark", {"html": False}).enable("table").disable(["reference", "code", "lheading"])
)
# The mark of an inference becomes a number, so that it stays with its sentence as citations do.
_INFERENCE = 99_999
_INFERENCE_MARK = re.compile(
    r"[\[【(（]\s*(?:inference|inferred|推断|推斷|推论|推論)\s*[\]】)）]", re.IGNORECASE
)
_LOOSE_CITATION = re.compile(
    r"[\[【［]{1,2}\^?(?:(?:passage|claim|source)s?\s*)?(\d[\d\s,，、;–-]{0,60})[\]】］]{1,2}(?:\([^()\s]*\))?",
    re.IGNORECASE,
)
_CITATION = re.compile(r"\s?\[(\d{1,9})\]")
# Closing these up keeps a citation with the sentence before it.
_SPACE_BEFORE_MARK = re.compile(r"(?:(?<=\d\])[ ,]+|(?<=[.!?。！？\"”)*]) +)(?=\[\d+\])")
_CODE = re.compile(r"(`[^`\n]+`)")
_HTML = re.compile(
    r"<(script|style)\b.*?(?:</\1\s*>|$)|</?[a-z][a-z0-9]*(?:\s[^<>]*)?/?>|<!--.*?-->", re.DOTALL
)
_ADDRESS = re.compile(r"\s?[(（<]?(?:[a-z]{2,12}://|www\.)[!-Z\\^-~]*[\w/][)）>]?", re.I | re.ASCII)
_LOOSE_STOP = re.compile(r"\s+(?=[.,。，](?:\s|$))")
_GAP = re.compile(r"^[ \t>*-]*\**GAP\**\s*[:：]\**(.*)$", re.MULTILINE)
_HIDDEN = re.compile(r"\ue000(\d+)\ue001")


@dataclass
class Prose:
    drafts: list[Draft] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    has_citations: bool = False
    """Of the writer's own."""


def read(text: str, numbered: Sequence[Sequence[Span]]) -> Prose:
    """`numbered[n - 1]` is what `[n]` cites. Any other number cites nothing. Repeats are dropped."""
    gaps = [line for gap in _GAP.findall(text) if (line := plain_line(gap))]
    tree = SyntaxTreeNode(_MARKDOWN.parse(_GAP.sub("", _with_plain_citations(text))))
    drafts: dict[str, Draft] = {}
    for block, node in enumerate(tree.children):
        for draft in _drafts(node, numbered):
            draft.block = block
            if any(map(str.isalnum, draft.text)):
                drafts.setdefault(fold(draft.text), draft)
    return Prose(
        list(drafts.values()), list(dict.fromkeys(gaps))[:4], any(draft.cites for draft in drafts.values())
    )


def claim(text: str, numbered: Sequence[Sequence[Span]], columns: int = 0) -> Draft:
    """One claim, or with `columns` one table row."""
    line = _inline(SyntaxTreeNode(_MARKDOWN.parseInline(_with_plain_citations(text))))
    draft = _cited(line, numbered, "paragraph")
    if columns:
        cells = [cell.strip() for cell in draft.text.strip("| ").split("|")]
        draft.cells = (cells + [""] * columns)[:columns]
        draft.text = " | ".join(draft.cells)
    return draft


def plain_line(text: str) -> str:
    """A title, question or gap, as one short line."""
    return _ADDRESS.sub("", claim(text.lstrip("# "), []).text)[:300].strip()


def _with_plain_citations(text: str) -> str:
    def spell_out(found: re.Match[str]) -> str:
        numbers: list[int] = []
        for first, last in re.findall(r"(\d{1,9})(?:\s*[–-]\s*(\d{1,9}))?", found[1]):
            numbers += range(int(first), min(int(last or first), int(first) + 8) + 1)
        return "".join(f"[{number}]" for number in numbers)

    parts = re.split(r"(```.*?```|`[^`\n]+`)", text.replace("\ue000", ""), flags=re.DOTALL)
    parts[::2] = [
        _LOOSE_CITATION.sub(spell_out, _INFERENCE_MARK.sub(f"[{_INFERENCE}]", part)) for part in parts[::2]
    ]
    parts[::2] = [_SPACE_BEFORE_MARK.sub("", part) for part in parts[::2]]
    return "".join(parts)


def _drafts(node: SyntaxTreeNode, numbered: Sequence[Sequence[Span]]) -> Iterator[Draft]:
    if node.type == "fence":
        yield Draft(text=node.content.strip("\n"), kind="code")
    elif node.type == "table":
        yield from _rows(node, numbered)
    elif node.type in ("bullet_list", "ordered_list"):
        kind: BlockKind = "list" if node.type == "bullet_list" else "numbered"
        yield from (_cited(_inline(part), numbered, kind) for part in node.walk() if part.type == "inline")
    elif node.type != "heading":
        for sentence in _sentences(_inline(node)):
            draft = _cited(sentence, numbered, "paragraph")
            # "The plans are:" claims nothing, and may lose what it introduces.
            if draft.cites or not draft.text.endswith((":", "：")):
                yield draft


def _rows(table: SyntaxTreeNode, numbered: Sequence[Sequence[Span]]) -> Iterator[Draft]:
    header, *rows = [[_inline(cell) for cell in row.children] for row in table.walk() if row.type == "tr"]
    bare = [[_cited(cell, [], "table").text for cell in row] for row in [header, *rows]]
    # A column of nothing but citations goes, since code adds those to each row.
    used = [place for place in range(len(header)) if any(row[place].strip(",; ") for row in bare[1:])]
    for row, cells in zip(rows, bare[1:], strict=True):
        draft = _cited(" ".join(row), numbered, "table")
        draft.header, draft.cells = [bare[0][place] for place in used], [cells[place] for place in used]
        draft.text = " | ".join(draft.cells)
        yield draft


def _inline(node: SyntaxTreeNode) -> str:
    def parts(node: SyntaxTreeNode) -> Iterator[str]:
        if node.type == "code_inline":
            yield f"`{node.content.replace('`', '')}`"
        elif node.type == "text":
            yield node.content
        elif node.type in ("softbreak", "hardbreak", "paragraph"):
            yield " "
        if node.type != "image":
            for child in node.children:
                yield from parts(child)

    return "".join(parts(node))


def _sentences(text: str) -> list[str]:
    """A full stop inside code ends nothing."""
    code = _CODE.findall(text)
    places = iter(range(len(code)))
    hidden = _CODE.sub(lambda _: f"\ue000{next(places)}\ue001", text)
    return [
        _HIDDEN.sub(lambda found: code[int(found[1])], hidden[start:end]) for start, end in sentences(hidden)
    ]


def _cited(text: str, numbered: Sequence[Sequence[Span]], kind: BlockKind) -> Draft:
    parts = _CODE.split(text)
    numbers = [int(number) for part in parts[::2] for number in _CITATION.findall(part)]
    parts[::2] = [
        _LOOSE_STOP.sub("", _ADDRESS.sub("", _CITATION.sub("", _HTML.sub("", part)))) for part in parts[::2]
    ]
    cites = [span for number in numbers if 1 <= number <= len(numbered) for span in numbered[number - 1]]
    return Draft(
        text=" ".join("".join(parts).split()),
        cites=list(dict.fromkeys(cites)),
        inference=_INFERENCE in numbers,
        kind=kind,
    )
