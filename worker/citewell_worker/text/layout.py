"""Printed lines back into headings, paragraphs, tables and code."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from citewell_worker.text import markdown
from citewell_worker.text.terms import HAN, KANA

_CJK = re.compile(f"[{HAN}{KANA}\u3000-\u303f\uff00-\uffef]")
_BULLET = re.compile(r"[•▪◦●■–*-] ")
_ITEM = re.compile(r"[•▪◦●■–*-] |\d{1,2}[.)] |\d{1,2}、|[（(]\w{1,2}[)）]|\[\d+\] ")
_STOPS = tuple('.!?:。！？："”)')


@dataclass(frozen=True, slots=True)
class Line:
    cells: list[str]
    """The line's text, cut at gaps wider than any space."""
    left: float
    right: float
    bottom: float
    size: float
    monospaced: bool
    hyphenated: bool
    """A hyphen, left out of `cells`, ended the line."""

    @property
    def text(self) -> str:
        return " ".join(self.cells)


def lay_out(pages: list[list[Line]]) -> tuple[str, list[int]]:
    """Return the Markdown of these pages, and where each begins in it."""
    pages = [_whole_lines(page) for page in pages]
    sizes: Counter[float] = Counter()
    monospaced = 0
    for page in pages:
        for line in page:
            sizes[line.size] += len(line.text)
            monospaced += line.monospaced * len(line.text)
    body_size = max(sizes, key=sizes.__getitem__, default=0)
    typewritten = monospaced > 0.9 * sizes.total()
    words = {word for page in pages for line in page for word in re.findall(r"[\w-]+", line.text.lower())}
    usual_leading = _leading([line for page in pages for line in page])

    parts: list[str] = []
    starts, length = [], 0
    for page in _without_furniture(pages):
        leading = _leading(page) if len(page) > 15 else usual_leading
        text = "\n\n".join(_blocks(page, body_size, leading, typewritten, words))
        if text and parts:
            runs_on = text[0].islower() and not parts[-1].endswith((*_STOPS, "|", "`"))
            parts.append(" " if runs_on else "\n\n")
            length += len(parts[-1])
        starts.append(length)
        if text:
            parts.append(text)
            length += len(text)
    return "".join(parts), starts


def _whole_lines(page: list[Line]) -> list[Line]:
    """Join the parts of lines that PDFium broke at a raised or lowered character."""
    lines = page[:1]
    for part in page[1:]:
        line = lines[-1]
        gap = (part.left - line.right) / line.size
        if not (
            -0.3 < gap < 1 and abs(part.bottom - line.bottom) < 0.8 * line.size and len(line.text) < 1000
        ):
            lines.append(part)
            continue
        raised = line.text[-1].isdigit() and part.bottom > line.bottom + 0.15 * line.size
        joint = " " if gap > 0.15 else "^" if raised else ""
        cells = [*line.cells[:-1], line.cells[-1] + joint + part.cells[0], *part.cells[1:]]
        longer = max(line, part, key=lambda one: len(one.text))
        lines[-1] = replace(longer, cells=cells, left=line.left, right=part.right, hyphenated=part.hyphenated)
    return lines


def _without_furniture(pages: list[list[Line]]) -> Iterator[list[Line]]:
    """Drop page numbers, and running headers and footers after their first showing."""
    margins = [_margin_lines(page, number) for number, page in enumerate(pages)]
    counts = Counter(mark for margin in margins for _, mark in margin)
    seen: set[str] = set()
    for page, margin in zip(pages, margins, strict=True):
        repeated = [(place, mark) for place, mark in margin if counts[mark] >= 3]
        dropped = {place for place, mark in repeated if mark in seen or page[place].text.isdigit()}
        seen.update(mark for _, mark in repeated)
        yield [line for place, line in enumerate(page) if place not in dropped]


def _margin_lines(page: list[Line], number: int) -> set[tuple[int, str]]:
    """Mark the top and bottom lines, if set apart, so that those which repeat or count pages look alike."""
    order = sorted(range(len(page)), key=lambda place: page[place].bottom)
    marks = set()
    for outer, inner in (order[:2], order[:-3:-1]) if len(page) > 2 else ():
        line = page[outer]
        if len(line.cells) < 3 and abs(line.bottom - page[inner].bottom) > 1.5 * line.size:
            marks.add((outer, f"{line.bottom:.0f} {line.text}"))
            for found in re.finditer(r"\d{1,5}", line.text[:200]):
                rest = line.text[: found.start()] + line.text[found.end() :]
                marks.add((outer, f"{line.bottom:.0f} {rest} #{int(found[0]) - number}"))
    return marks


def _leading(lines: list[Line]) -> float:
    """Return the step from line to line within a paragraph, in font sizes."""
    steps = ((a.bottom - b.bottom) / a.size for a, b in pairwise(lines) if a.size == b.size)
    likely = sorted(step for step in steps if 0.8 < step < 3) or [1.2]
    return likely[len(likely) // 4]


def _blocks(
    page: list[Line], body_size: float, leading: float, typewritten: bool, words: set[str]
) -> Iterator[str]:
    def kind(place: int) -> str:
        line = page[place]
        if line.monospaced and not typewritten:
            return "code"
        near = [other for other in page[max(place - 1, 0) : place + 2] if len(other.cells) > 1]
        is_row = len(line.cells) > 1 and len(near) > 1 and not _ITEM.fullmatch(f"{line.cells[0]} ")
        return "table" if is_row else "prose"

    for name, places in groupby(range(len(page)), kind):
        lines = [page[place] for place in places]
        if name == "table":
            yield markdown.table([line.cells for line in lines])
        elif name == "code":
            margin = min(line.left for line in lines)
            indents = [min(round((line.left - margin) / (0.6 * line.size)), 80) for line in lines]
            yield markdown.fenced(
                "\n".join(" " * n + line.text for n, line in zip(indents, lines, strict=True))
            )
        else:
            for paragraph in _paragraphs(lines, leading):
                text = _joined(paragraph, words)
                scale = min(line.size for line in paragraph) / body_size
                if scale >= 1.15 and len(text) < 200 and not text.endswith((".", "。")):
                    yield f"{'#' if scale >= 1.5 else '##'} {text}"
                else:
                    yield f"- {text[2:]}" if _BULLET.match(text) else text


def _paragraphs(lines: list[Line], leading: float) -> Iterator[list[Line]]:
    paragraph = [lines[0]]
    for place, (above, line) in enumerate(pairwise(lines)):
        column = [near for near in lines[max(place - 3, 0) : place + 4] if near.left < above.right]
        room = max((near.right for near in column), default=above.right) - above.right
        # A line was wrapped if the next word would not have fitted on it.
        word = 2 if _CJK.match(line.text) else 0.6 * len(line.text.split(maxsplit=1)[0]) + 1.5
        wrapped = room < word * line.size or (line.text[0].islower() and not above.text.endswith(_STOPS))
        step = (above.bottom - line.bottom) / line.size
        close = -1 < step < 1.25 * leading or (step < 0 and not above.text.endswith(_STOPS))
        # An entry in a table of contents fills its line without running on.
        wrapped = wrapped and " … " not in above.text[-12:]
        indented = line.left - above.left > 0.8 * line.size and above.text.endswith(_STOPS)
        alike = abs(above.size - line.size) < 0.12 * line.size
        if above.hyphenated or (wrapped and close and alike and not indented and not _ITEM.match(line.text)):
            paragraph.append(line)
        else:
            yield paragraph
            paragraph = [line]
    yield paragraph


def _joined(lines: list[Line], words: set[str]) -> str:
    parts = [lines[0].text]
    for above, line in pairwise(lines):
        if above.hyphenated:
            # The hyphen was the author's if the document has the compound elsewhere, or it joins a name.
            head, tail = above.text.split()[-1].lower(), re.split(r"\W", line.text, maxsplit=1)[0]
            parts.append("-" if f"{head}-{tail}" in words or not tail.islower() else "")
        elif not (_CJK.match(above.text[-1]) or _CJK.match(line.text)):
            parts.append(" ")
        parts.append(line.text)
    return "".join(parts)
