"""Tells a file's form from its content, since names are often wrong."""

import re
from pathlib import PurePath

from citewell.encoding import decode
from citewell.errors import Invalid, TooLarge
from citewell.schemas.batches import Layout
from citewell.topics import delimited, records
from citewell.topics.table import MAX_FILE_BYTES, MB, Table

_FORMS = "Save the list as TXT, CSV, TSV, XLSX, JSON or JSONL."
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_JSON_START = re.compile(r'\s*(\[\s*["{\[\]]|\{\s*")')
_FENCE = re.compile(r"\s*```\w*")


def read(data: bytes, name: str, layout: Layout, *, any_sheet: bool = False) -> Table:
    if len(data) > MAX_FILE_BYTES:
        raise TooLarge(f"A list's file may be at most {MAX_FILE_BYTES // MB} MB.")
    if data.startswith(b"PK\x03\x04"):
        from citewell.topics import workbook

        return workbook.read(data, layout, any_sheet=any_sheet)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise Invalid(f"This is an old Office file, or one with a password. {_FORMS}")
    if data.startswith((b"%PDF-", b"{\\rtf", b"<?xml", b"\x1f\x8b")):
        raise Invalid(f"This file is not a list in plain text. {_FORMS}")
    if "\0" in (text := decode(data)):
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Invalid(f"Line {line} has a zero byte, which text does not. {_FORMS} Choose UTF-8 if asked.")
    return read_text(text, PurePath(name).suffix.lower(), layout)


def read_text(text: str, suffix: str, layout: Layout) -> Table:
    """`suffix` is empty for pasted text."""
    text = text.lstrip("\ufeff")
    # Lists are often copied from a chat, with the marks of its code block.
    if (fence := _FENCE.match(text)) and (rest := text[fence.end() :].rstrip()).endswith("```"):
        text = rest.removesuffix("```")
    if suffix in _JSON_SUFFIXES or _JSON_START.match(text):
        return records.read(text, layout)
    return delimited.read(text, layout, is_table=suffix in (".csv", ".tsv", ".tab", ".xlsx", ".xls"))
