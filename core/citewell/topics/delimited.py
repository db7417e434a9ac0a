"""Lines of topics, and tables with any usual separator."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from citewell.errors import Invalid, TooLarge
from citewell.schemas.batches import Layout
from citewell.topics.table import (
    MAX_CHARS,
    MAX_ROWS,
    Line,
    Table,
    check_headless,
    filled,
    find_header,
    from_grid,
    gather,
    named_header,
    wanted,
)

MAX_LINES = 1_100_000
"""A spreadsheet may save every empty row that it has."""
_SEPARATORS = "\t,;|，；"
_NO_SEPARATOR = "\x1f"
_SAMPLE_CHARS = 200_000
_LIST_MARK = re.compile(r"(?:[-*•·]\s+|\d{1,5}(?:[.)]\s+|[、）]\s*))(?=\S)")

csv.field_size_limit(MAX_CHARS)


def _rows(text: str, separator: str, *, checked: bool = True) -> Iterator[Line]:
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for line in io.StringIO(text):
            taken.append(line)
            yield line

    number = 1
    for cells in csv.reader(lines(), delimiter=separator, skipinitialspace=True):
        if checked and len(taken) > 1:
            _check_quotes(taken, separator, number)
        yield number, cells
        number += len(taken)
        taken.clear()


def _check_quotes(lines: list[str], separator: str, number: int) -> None:
    """A stray quotation mark would swallow the topics after it."""
    try:
        next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise Invalid(f"Line {number} opens a quotation mark that it does not close.") from None


def _sample(text: str, separator: str) -> list[Line]:
    rows = _rows(text.lstrip()[:_SAMPLE_CHARS], separator, checked=False)
    stripped = ((number, [cell.strip() for cell in cells]) for number, cells in rows)
    return list(islice((line for line in stripped if any(line[1])), 50))


def _separator(text: str, layout: Layout, *, is_table: bool) -> str:
    """The header decides, since topics are prose and full of commas."""
    samples = {separator: _sample(text, separator) for separator in _NO_SEPARATOR + _SEPARATORS}
    headers = {
        separator: lines[place][1]
        for separator, lines in samples.items()
        if (place := named_header(lines, layout)) is not None
        and (is_table or separator in (_NO_SEPARATOR, "\t") or _is_regular(lines[place:]))
    }
    if headers:
        return max(headers, key=lambda separator: (filled(headers[separator]), len(headers[separator])))
    candidates = "\t,;|" if is_table or wanted(layout) else "\t"
    return next((separator for separator in candidates if _is_regular(samples[separator])), _NO_SEPARATOR)


def _is_regular(lines: list[Line]) -> bool:
    """Whether most rows are cut into the same number of cells."""
    widths = Counter(len(cells) for _, cells in lines if filled(cells) > 1)
    return max(widths.values(), default=0) > max(1, 0.6 * len(lines))


def _whole_lines(text: str) -> Iterator[Line]:
    return ((number, [line]) for number, line in enumerate(io.StringIO(text), 1) if not line.isspace())


def _one_column(text: str) -> list[Line]:
    """A spreadsheet puts quotation marks around whole cells. Any others were typed, and belong to topics."""
    try:
        for _ in islice(csv.reader(io.StringIO(text), delimiter=_NO_SEPARATOR, strict=True), MAX_ROWS):
            pass
    except csv.Error:
        return gather(_whole_lines(text))
    return gather(_rows(text, _NO_SEPARATOR))


def _without_list_marks(table: Table) -> None:
    if table.rows and all(_LIST_MARK.match(cells[0]) for _, cells in table.rows):
        table.rows = [(number, [_LIST_MARK.sub("", cells[0], count=1)]) for number, cells in table.rows]


def _check_widths(lines: list[Line], layout: Layout, separator: str) -> None:
    """An unquoted separator inside a topic cuts it short and shifts the cells after it."""
    place = find_header(lines, layout)
    if place is None:
        return
    header = lines[place][1]
    for number, cells in lines[place + 1 :]:
        if any(cells[len(header) :]):
            raise Invalid(
                f"Line {number} has {len(cells)} cells, and the header on line {lines[place][0]} has "
                f"{len(header)}. Put quotation marks around a cell that holds {separator!r}."
            )


def read(text: str, layout: Layout, *, is_table: bool) -> Table:
    """`is_table` says that a spreadsheet's program is likely to have written the text."""
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace(_NO_SEPARATOR, "")
    if text.count("\n") > MAX_LINES:
        raise TooLarge(f"A list may have at most {MAX_LINES:,} lines, the empty ones included.")
    if declared := re.match(r'(?i)"?sep=([,;|\t])"?(?=\n)', text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = _separator(text, layout, is_table=is_table)
    if separator != _NO_SEPARATOR:
        lines = gather(_rows(text, separator))
        _check_widths(lines, layout, separator)
    else:
        lines = _one_column(text) if is_table else gather(_whole_lines(text))
    table = from_grid(lines, layout, "line")
    if is_table:
        check_headless(table, lines, layout)
    elif separator == _NO_SEPARATOR:
        _without_list_marks(table)
    return table
