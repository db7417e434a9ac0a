"""Delimited tables and source code."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, islice, takewhile, zip_longest

from citewell_worker.text import markdown
from citewell_worker.text.document import MAX_CHARS, Document

LANGUAGES = {
    f".{suffix}": language
    for language, suffixes in {
        "bash": "sh bash zsh", "c": "c h", "cpp": "cc cpp cxx hpp", "csharp": "cs", "css": "css scss less",
        "dart": "dart", "diff": "diff patch", "elixir": "ex exs", "go": "go", "haskell": "hs", "hcl": "tf",
        "ini": "ini cfg conf properties", "java": "java", "javascript": "js mjs cjs jsx",
        "json": "json jsonl ndjson ipynb", "julia": "jl", "kotlin": "kt kts", "latex": "tex", "lua": "lua",
        "perl": "pl pm", "php": "php", "powershell": "ps1", "protobuf": "proto", "python": "py pyi", "r": "r",
        "ruby": "rb", "rust": "rs", "scala": "scala", "sql": "sql", "svelte": "svelte", "swift": "swift",
        "toml": "toml", "typescript": "ts tsx", "vue": "vue", "xml": "xml", "yaml": "yaml yml", "zig": "zig",
    }.items()
    for suffix in suffixes.split()
}  # fmt: skip

_NUMBER = re.compile(r"\W{0,2}\d[\d\W]*")

csv.field_size_limit(MAX_CHARS)


def read_code(text: str, language: str) -> Document:
    return Document("", markdown.fenced(text, language), "code")


def read_csv(text: str) -> Document:
    """Read a table with any usual separator. Values stay as they were typed."""
    if text[:4].lower() == "sep=" and text[5:6] == "\n":
        separator, text = text[4], text[6:]
    else:
        separator = max("\t;,|", key=lambda candidate: _regularity(text[:200_000], candidate))
    return Document("", sheet(list(_rows(text, separator))), "csv")


def sheet(rows: list[list[str]]) -> str:
    """Write a grid as people keep one: titles above the header become text, and empty margins go."""
    if not (rows := [row for row in rows if any(row)]):
        return ""
    half = max(map(_filled, rows[:50])) / 2
    header = next((place for place, row in enumerate(rows[:20]) if _filled(row) > half), 0)
    for top in range(max(header - 1, 0), min(header + 1, len(rows) - 2)):
        if _is_split_header(*rows[top : top + 3]):
            rows[top : top + 2], header = [_joined_header(*rows[top : top + 2])], top
            break
    used = sorted({column for row in rows[header:] for column, cell in enumerate(row) if cell})
    body = [[row[column] for column in takewhile(len(row).__gt__, used)] for row in rows[header:]]
    titles = [" ".join(filter(None, row)) for row in rows[:header]]
    body[0] += [""] * (len(used) - len(body[0]))
    return "\n\n".join([*titles, markdown.table(body)])


def _is_split_header(upper: list[str], lower: list[str], first: list[str]) -> bool:
    """Whether `upper` names groups of the columns that `lower` names, as "2024" does "Q1" and "Q2"."""
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    # A note such as "Account | 1234" fills the first cells, and has a column's name under each.
    is_note = all(above and below for above, below in pairs[: _filled(upper)])
    spans = any(below and not above for above, below in pairs[1:])
    names_only = not any(map(_NUMBER.fullmatch, lower)) and any(map(_NUMBER.fullmatch, first))
    return _filled(upper) > 1 and spans and names_only and not is_note


def _joined_header(upper: list[str], lower: list[str]) -> list[str]:
    above, below = zip(*zip_longest(upper, lower, fillvalue=""), strict=True)
    groups: Iterator[str] = accumulate(above, lambda last, cell: cell or last)
    return [
        f"{group} {name}".strip() if name else own
        for own, group, name in zip(above, groups, below, strict=True)
    ]


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    for row in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True):
        yield [cell.strip() for cell in row]


def _regularity(text: str, separator: str) -> int:
    """Count the rows that this separator cuts into the same number of cells."""
    widths = Counter(len(row) for row in islice(_rows(text, separator), 200) if len(row) > 1)
    return max(widths.values(), default=0)
