"""Tables as CSV and XLSX, in which every cell stays text and none is too long for Excel."""

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from typing import IO

import orjson

from citewell.topics.table import distinct

CELL_UNITS = 32_000
"""Excel holds 32,767 UTF-16 units in a cell."""
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)*%?")
_NARROW = ("status", "tokens", "cost")


def _pieces(text: str) -> list[str]:
    if len(text) <= CELL_UNITS // 2:
        return [text]
    pieces, start = [], 0
    while start < len(text):
        # Decoding drops half a surrogate pair, which then starts the next piece.
        units = text[start : start + CELL_UNITS].encode("utf-16-le")[: 2 * CELL_UNITS]
        pieces.append(units.decode("utf-16-le", "ignore"))
        start += len(pieces[-1])
    return pieces


def _fitted(columns: list[str], rows: Iterable[list[str]]) -> Iterator[list[str]]:
    """The header, then the rows. A long cell goes on in `NAME (continued)`, so all rows are seen first."""
    spans = [1] * len(columns)
    with tempfile.TemporaryFile() as spool:
        for row in rows:
            cut = [_pieces(cell) for cell in row]
            spans = [max(span, len(pieces)) for span, pieces in zip(spans, cut, strict=True)]
            spool.write(orjson.dumps(cut, option=orjson.OPT_APPEND_NEWLINE))
        yield distinct(
            f"{name[:1000]} (continued)" if place else name[:1000]
            for name, span in zip(columns, spans, strict=True)
            for place in range(span)
        )
        spool.seek(0)
        for line in spool:
            yield [
                piece
                for pieces, span in zip(orjson.loads(line), spans, strict=True)
                for piece in pieces + [""] * (span - len(pieces))
            ]


def _inert(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def write_csv(file: IO[bytes], columns: list[str], rows: Iterable[list[str]]) -> None:
    # Excel needs the byte order mark to read UTF-8, and the quotes to keep a ";" inside its cell.
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_inert, row) for row in _fitted(columns, rows))
    text.detach()


def write_xlsx(file: IO[bytes], columns: list[str], rows: Iterable[list[str]]) -> None:
    import xlsxwriter  # type: ignore[import-untyped]

    with (
        tempfile.TemporaryDirectory() as folder,
        xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as book,
    ):
        sheet, bold, plain = book.add_worksheet("Results"), book.add_format({"bold": True}), book.add_format()
        for number, row in enumerate(_fitted(columns, rows)):
            for place, cell in enumerate(row):
                if not number:
                    sheet.set_column(place, place, 12 if cell in _NARROW else 40)
                if cell.startswith("<r>") and cell.endswith("</r>"):
                    # xlsxwriter would take this for its own markup and write it unescaped.
                    sheet.write_rich_string(number, place, cell[:1], plain, cell[1:])
                elif cell:
                    sheet.write_string(number, place, cell, None if number else bold)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, number, len(row) - 1)
