"""Delimited tables and source code."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile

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
    rows = [row for row in rows if any(row)]
    header = next((place for place, row in enumerate(rows[:20]) if _filled(row) >= _header_width(rows)), 0)
    used = sorted({column for row in rows[header:] for column, cell in enumerate(row) if cell})
    body = [[row[column] for column in takewhile(len(row).__gt__, used)] for row in rows[header:]]
    titles = [" ".join(filter(None, row)) for row in rows[:header]]
    if not body:
        return ""
    body[0] += [""] * (len(used) - len(body[0]))
    return "\n\n".join([*titles, markdown.table(body)])


def _header_width(rows: list[list[str]]) -> int:
    """Return how many filled cells set a header apart from a title or a note."""
    widest = max(map(_filled, rows[:50]))
    return min(widest, max(2, (widest + 1) // 2))


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    for row in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True):
        yield [cell.strip() for cell in row]


def _regularity(text: str, separator: str) -> int:
    """Count the rows that this separator cuts into the same number of cells."""
    widths = Counter(len(row) for row in islice(_rows(text, separator), 200) if len(row) > 1)
    return max(widths.values(), default=0)
