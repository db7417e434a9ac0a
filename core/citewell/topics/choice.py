"""From a table to its topics, by a column or a template."""

import re
from dataclasses import dataclass

from citewell.errors import Invalid, TooLarge
from citewell.schemas.batches import Layout, Skipped
from citewell.topics.table import (
    FIELD,
    MAX_CHARS,
    MAX_TOPICS,
    TOPIC_NAMES,
    Table,
    key,
    quoted,
    too_many,
    wanted,
)

MAX_TOPIC_CHARS = 10_000
_FORMULA_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!)")


@dataclass
class TopicList:
    topics: list[str]
    columns: list[str]
    rows: list[list[str]]
    """Each topic's cells."""
    column: str | None
    skipped: list[Skipped]
    notes: list[str]

    @property
    def duplicates(self) -> int:
        return len(self.topics) - len({topic.casefold() for topic in self.topics})


def _choose(table: Table, problem: str) -> Invalid:
    return Invalid(f"{problem} The columns are {quoted(table.columns)}.", code="choose_column")


def _place(table: Table, name: str) -> int:
    if name in table.columns:
        return table.columns.index(name)
    alike = [place for place, column in enumerate(table.columns) if key(column) == key(name)]
    if len(alike) != 1:
        raise _choose(table, f"There is {'more than one' if alike else 'no'} column {quoted([name])}.")
    return alike[0]


def _topic_column(table: Table) -> str:
    if len(table.columns) == 1:
        return table.columns[0]
    for group in TOPIC_NAMES:
        found = [column for column in table.columns if key(re.sub(r" \(\d+\)$", "", column)) in group]
        if len(found) == 1:
            return found[0]
        if found:
            break
    raise _choose(table, "Say which column holds the topics (`column`), or give a `template`.")


def _parts(table: Table, template: str) -> list[str | int]:
    """Words, and the places of cells. Not `str.format`, which would reach into a value's attributes."""
    if not wanted(Layout(template=template)):
        raise _choose(table, "The template names no column. Write a column's name in braces.")
    parts: list[str | int] = []
    end = 0
    for field in FIELD.finditer(template):
        parts += [template[end : field.start()], field[0][0] if field[1] is None else _place(table, field[1])]
        end = field.end()
    return [part for part in [*parts, template[end:]] if part != ""]


def _lack(table: Table, cells: list[str], places: list[int]) -> str | None:
    for place in places:
        cell = cells[place]
        if not any(character.isprintable() and not character.isspace() for character in cell):
            return f"Its {quoted([table.columns[place]])} is empty."
        if _FORMULA_ERROR.fullmatch(cell):
            return f"Its {quoted([table.columns[place]])} is the error {cell}."
    return None


def topics_of(table: Table, layout: Layout) -> TopicList:
    if not table.rows:
        raise Invalid("There are no topics in this list.", code="no_topics")
    if layout.template:
        column, parts = None, _parts(table, layout.template)
    else:
        place = _place(table, layout.column or _topic_column(table))
        column, parts = table.columns[place], [place]
    places = list(dict.fromkeys(part for part in parts if isinstance(part, int)))
    found = TopicList([], table.columns, [], column, list(table.skipped), table.notes)
    size = 0
    for number, cells in table.rows:
        if reason := _lack(table, cells, places):
            found.skipped.append(Skipped(row=number, reason=reason))
            continue
        pieces = [part if isinstance(part, str) else cells[part] for part in parts]
        length = sum(map(len, pieces))
        if length > MAX_TOPIC_CHARS:
            raise Invalid(
                f"The topic of {table.unit} {number} has {length:,} characters, and the most is "
                f"{MAX_TOPIC_CHARS:,}."
            )
        if (size := size + length) > MAX_CHARS:
            raise TooLarge(f"A batch's topics may hold at most {MAX_CHARS:,} characters in all.")
        if len(found.topics) == MAX_TOPICS:
            raise too_many()
        found.topics.append("".join(pieces))
        found.rows.append(cells)
    if not found.topics:
        last = found.skipped[-1]
        raise Invalid(
            f"No {table.unit} gives a topic. The last is {last.row}: {last.reason}", code="no_topics"
        )
    found.skipped.sort(key=lambda skipped: skipped.row)
    return found
