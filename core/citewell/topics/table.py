"""From a grid of cells to named columns: finding the header below titles, and dropping empty margins."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from citewell.errors import Invalid, TooLarge
from citewell.schemas.batches import Layout, Skipped

MB = 1024 * 1024
MAX_TOPICS = 10_000
MAX_ROWS = 2 * MAX_TOPICS
"""Leaves room for titles, and for rows that give no topic."""
MAX_COLUMNS = 200
MAX_FILE_BYTES = 32 * MB
MAX_CHARS = 32_000_000
HEADER_WITHIN = 20
_MOST_TITLES = 3

# In order of preference. The last group also names other things, such as a person's title.
TOPIC_NAMES = (
    {
        "topic",
        "topics",
        "research topic",
        "主题",
        "主題",
        "研究主题",
        "研究主題",
        "课题",
        "課題",
        "话题",
        "話題",
    },
    {"question", "questions", "research question", "问题", "問題", "研究问题", "研究問題"},
    {"query", "queries", "prompt", "prompts", "subject", "题目", "題目", "选题", "查询", "查詢"},
)
FIELD = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")

Line = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

# A terminal's colours, control characters, invisible spaces, and halves of surrogate pairs.
_UNWANTED = re.compile("\x1b\\[[0-9;]*m|[\0-\x08\x0b-\x1f\x7f\u200b\ufeff\ufffe\uffff\ud800-\udfff]")


@dataclass
class Table:
    columns: list[str]
    rows: list[Line]
    unit: str = "row"
    """What the file calls a row, for messages."""
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)


def clean(cell: str) -> str:
    if cell.isprintable():
        return cell.strip()
    return _UNWANTED.sub("", re.sub("\r\n?|[\x0b\x0c]", "\n", cell).replace("\xa0", " ")).strip()


def key(name: str) -> str:
    """A column's name, however it is typed."""
    folded = unicodedata.normalize("NFKC", name[:1000]).casefold()
    return " ".join(folded.replace("_", " ").replace("-", " ").split()).strip("#*: ")


def letters(index: int) -> str:
    return (letters(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def quoted(names: Sequence[str]) -> str:
    shown = ", ".join(f'"{name[:60]}"' for name in names[:20])
    return f"{shown} and {len(names) - 20} more" if len(names) > 20 else shown


def wanted(layout: Layout) -> list[str]:
    """The columns that the layout names."""
    if layout.column:
        return [layout.column]
    return [field[1] for field in FIELD.finditer(layout.template or "") if field[1] is not None]


def is_header(cells: Sequence[str], layout: Layout) -> bool:
    """Whether the row names the columns that topics come from."""
    keys = set(map(key, cells))
    if names := wanted(layout):
        return keys.issuperset(map(key, names))
    return any(keys & group for group in TOPIC_NAMES)


def filled(cells: Sequence[str]) -> int:
    return len(cells) - cells.count("")


def too_many() -> TooLarge:
    return TooLarge(f"A batch takes at most {MAX_TOPICS:,} topics. Split the list.")


def gather(lines: Iterable[Line]) -> list[Line]:
    """The rows that hold anything, cleaned. Stops reading at the first limit that is passed."""
    kept: list[Line] = []
    size = 0
    for number, cells in lines:
        if not any(cells):
            continue
        size += sum(map(len, cells))
        if size > MAX_CHARS:
            raise TooLarge(f"A list may hold at most {MAX_CHARS:,} characters.")
        if "".join(cells[MAX_COLUMNS:]).strip():
            raise TooLarge(f"A table may have at most {MAX_COLUMNS} columns, and row {number} has more.")
        cells = [clean(cell) for cell in cells[:MAX_COLUMNS]]
        if any(cells):
            kept.append((number, cells))
        if len(kept) > MAX_ROWS:
            raise too_many()
    return kept


def named_header(lines: Sequence[Line], layout: Layout) -> int | None:
    if layout.header is False:
        return None
    found = [place for place, (_, cells) in enumerate(lines[:HEADER_WITHIN]) if is_header(cells, layout)]
    # A title may be the word "Topics" too.
    place = next((place for place in found if filled(lines[place][1]) > 1), found[0] if found else None)
    return None if place and not wanted(layout) and _is_data(lines, place) else place


def _is_data(lines: Sequence[Line], place: int) -> bool:
    """Whether a word such as "Question" is only a value here, and the rows above it are no titles."""
    cells = lines[place][1]
    alike = sum(filled(above) >= filled(cells) for _, above in lines[:place])
    recurs = any(other != cells and is_header(other, Layout()) for _, other in lines[place + 1 : 50])
    return alike > _MOST_TITLES or bool(alike and recurs)


def find_header(lines: Sequence[Line], layout: Layout) -> int | None:
    """None where the first row is data."""
    if layout.header is False or not lines:
        return None
    if (named := named_header(lines, layout)) is not None:
        return named
    widest = max(filled(cells) for _, cells in lines[:50])
    if widest == 1:
        return 0 if layout.header or layout.column else None
    enough = max(2, (widest + 1) // 2)
    return next(place for place, (_, cells) in enumerate(lines) if filled(cells) >= enough)


def from_grid(lines: list[Line], layout: Layout, unit: str = "row") -> Table:
    """Takes what `gather` gives."""
    place = find_header(lines, layout)
    header = [] if place is None else lines[place][1]
    above, body = ([], lines) if place is None else (lines[:place], lines[place + 1 :])
    skipped = [Skipped(row=number, reason="It is above the header.") for number, _ in above]
    skipped += [
        Skipped(row=number, reason="It repeats the header.") for number, cells in body if cells == header
    ]
    body = [line for line in body if line[1] != header]
    rows = [header, *(cells for _, cells in body)]
    used = sorted({column for cells in rows for column, cell in enumerate(cells) if cell})
    names = [(header[column] if column < len(header) else "") or letters(column) for column in used]
    table = Table(
        distinct(names),
        [(number, [cells[at] if at < len(cells) else "" for at in used]) for number, cells in body],
        unit,
        skipped,
    )
    if place is None and len(used) == 1:
        table.columns = (wanted(layout) or ["topic"])[:1]
    return table


def distinct(names: Iterable[str]) -> list[str]:
    """Numbers the repeats: "price", "price (2)"."""
    found: dict[str, None] = {}
    for name in names:
        name = unique = " ".join(name.split())
        copy = 1
        while unique in found:
            unique = f"{name} ({(copy := copy + 1)})"
        found[unique] = None
    return list(found)


def check_headless(table: Table, lines: Sequence[Line], layout: Layout) -> None:
    """A spreadsheet's lone column may start with a name that we do not know, or with a topic."""
    if layout.header is not None or not lines or find_header(lines, layout) is not None:
        return
    first, *others = ("".join(cells) for _, cells in table.rows[:50])
    is_label = len(first.split()) <= 2 and len(first.encode()) <= 20 and first[-1] not in "?？"
    if layout.template or (is_label and others and 2 * len(first) < min(map(len, others))):
        raise Invalid(
            f'The first {table.unit}, "{first[:60]}", may be a header or a topic. '
            "Set `header` to true or false.",
            code="choose_header",
        )
    table.notes.append(f'The first {table.unit}, "{first[:60]}", is taken as a topic. If not, set `header`.')
