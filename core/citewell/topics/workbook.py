"""Excel workbooks."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from datetime import date, datetime, time
from typing import Any

import openpyxl  # type: ignore[import-untyped]
from openpyxl.utils.escape import unescape  # type: ignore[import-untyped]

from citewell.errors import CitewellError, Invalid, TooLarge
from citewell.schemas.batches import Layout
from citewell.topics.table import (
    MB,
    Line,
    Table,
    check_headless,
    from_grid,
    gather,
    key,
    named_header,
    quoted,
)

MAX_UNPACKED_BYTES = 64 * MB
MAX_RATIO = 100
"""Real sheets pack about 10 to 1. Below `_SMALL_BYTES` any ratio is harmless."""
_SMALL_BYTES = 2 * MB
MAX_CELLS = 5_000_000
"""Counts the empty ones, which a file need not spell out."""
_EXCEL_ROWS = 1_048_576

warnings.filterwarnings("ignore", module="openpyxl")


def _check_size(data: bytes) -> None:
    # zipfile never gives more of a member than the size that is declared here.
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > min(MAX_UNPACKED_BYTES, max(_SMALL_BYTES, MAX_RATIO * len(data))):
        raise TooLarge(
            f"This workbook unpacks to {unpacked / MB:,.0f} MB. The most is {MAX_UNPACKED_BYTES // MB} MB, "
            f"and {MAX_RATIO} times the file's size. Save the list as CSV."
        )


def _shown(cell: Any) -> str:
    """What the person saw in the cell, with dates in ISO form."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return str(unescape(value))
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, date) or not isinstance(value, int | float):
        return str(value)
    if fixed := re.fullmatch(r"(0{1,30})(?:\.(0{1,30}))?(%?)", cell.number_format or ""):
        whole, places, percent = len(fixed[1]), len(fixed[2] or ""), fixed[3]
        return f"{value * (100 if percent else 1):0{whole + bool(places) + places}.{places}f}{percent}"
    return str(value) if isinstance(value, int) else f"{value:.15g}"


class _Reader:
    def __init__(self) -> None:
        self._cells = 0

    def lines(self, sheet: Any) -> Iterator[Line]:
        # Some programs declare a sheet smaller than it is.
        sheet.reset_dimensions()
        for number, row in enumerate(sheet.iter_rows(), 1):
            self._cells += len(row) + 1
            if self._cells > MAX_CELLS or number > _EXCEL_ROWS:
                raise TooLarge(f"A workbook may span at most {MAX_CELLS:,} cells. Save the list as CSV.")
            if row:
                yield number, [_shown(cell) for cell in row]


def _choose(sheets: dict[str, Any], layout: Layout, *, any_sheet: bool) -> tuple[str, list[Line]]:
    reader = _Reader()
    if layout.sheet:
        for name, sheet in sheets.items():
            if key(name) == key(layout.sheet):
                return name, gather(reader.lines(sheet))
        raise Invalid(
            f"There is no sheet {quoted([layout.sheet])}. The sheets are {quoted(list(sheets))}.",
            code="choose_sheet",
        )
    # Only the top of each is read, since a large sheet of other data may lie beside the list.
    tops = {}
    for name, sheet in sheets.items():
        used = (line for line in reader.lines(sheet) if "".join(line[1]).strip())
        if sheet.sheet_state == "visible" and (
            top := [line for _, line in zip(range(20), used, strict=False)]
        ):
            tops[name] = top
    fitting = [name for name, top in tops.items() if named_header(top, layout) is not None] or list(tops)
    if len(fitting) > 1 and not any_sheet:
        raise Invalid(f"Say which sheet holds the topics (`sheet`): {quoted(fitting)}.", code="choose_sheet")
    return (fitting[0], gather(_Reader().lines(sheets[fitting[0]]))) if fitting else ("", [])


def read(data: bytes, layout: Layout, *, any_sheet: bool = False) -> Table:
    try:
        _check_size(data)
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        name, lines = _choose(sheets, layout, any_sheet=any_sheet)
    except CitewellError:
        raise
    except Exception as error:
        # openpyxl has no error of its own: a damaged part raises whatever its parser meets.
        raise Invalid("This file is damaged, or is not an XLSX workbook. Save it as XLSX or CSV.") from error
    table = from_grid(lines, layout)
    check_headless(table, lines, layout)
    table.sheets = list(sheets)
    if len(sheets) > 1 and not layout.sheet:
        table.notes.append(f"The topics are from the sheet {quoted([name])}.")
    return table
