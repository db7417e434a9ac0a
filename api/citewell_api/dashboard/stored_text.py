"""A stored page's text with passages marked, and its headings and tables laid out as such."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Any, Self

_WORDS = r"(?:\\.|[^|\\\n])*+"
_STRUCTURE = re.compile(
    rf"(?P<table>(?:^\|(?:{_WORDS}\|)++$\n?)+)|^#{{1,6}} (?P<heading>.+)(?=\n\n)", re.MULTILINE
)
_ROW = re.compile(r"^(?![-|: ]+$).+", re.MULTILINE)
_CELL = re.compile(rf"\|({_WORDS})(?=\|)")


Pieces = list[tuple[str, bool]]
"""Text in parts, each with whether it is marked."""


@dataclass(frozen=True)
class Excerpt:
    text: str
    marks: list[tuple[int, int]]
    """In order of their starts. Offsets count code points, as a citation's do."""
    earlier: bool = False
    """Whether the page has more before `text`."""
    later: bool = False
    fetched_at: datetime | None = None

    def _pieces(self, first: int, last: int) -> Pieces:
        cuts = sorted(
            {first, last, *(offset for mark in self.marks for offset in mark if first < offset < last)}
        )
        return [
            (self.text[a:b], any(start <= a < end for start, end in self.marks)) for a, b in pairwise(cuts)
        ]

    def _prose(self, first: int, last: int) -> Iterator[tuple[str, Any]]:
        part = self.text[first:last]
        if part.strip():
            yield "text", self._pieces(last - len(part.lstrip("\n")), first + len(part.rstrip("\n")))

    def blocks(self) -> Iterator[tuple[str, Any]]:
        """Each `text` or `heading` with its pieces, and each `table` with rows of cells of pieces."""
        position = 0
        for found in _STRUCTURE.finditer(self.text):
            yield from self._prose(position, found.start())
            position = found.end()
            if found["heading"]:
                yield "heading", self._pieces(*found.span("heading"))
            else:
                rows = (
                    _CELL.finditer(self.text, *row.span()) for row in _ROW.finditer(self.text, *found.span())
                )
                yield "table", [[self._pieces(*cell.span(1)) for cell in row] for row in rows]
        yield from self._prose(position, len(self.text))

    def tidied(self) -> Self:
        """Without the half words and half rows at its cuts."""
        first, last = self.marks[0][0], max(end for _, end in self.marks)
        before, middle, after = self.text[:first], self.text[first:last], self.text[last:]
        if self.earlier:
            before = "…" + re.sub(r"\A(.*\|(?=\n)|\S{0,30}\s+)", "", before)
        if self.later:
            after = re.sub(r"((?<=\n)\|.*|\s+\S{0,30})\Z", "", after)
            after += "\n…" if (middle + after).endswith("|") else "…"
        shift = len(before) - first
        marks = [(start + shift, end + shift) for start, end in self.marks]
        return replace(self, text=before + middle + after, marks=marks)
