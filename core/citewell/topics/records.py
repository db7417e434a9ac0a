"""JSON lists and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from citewell.errors import Invalid, TooLarge
from citewell.schemas.batches import Layout, Skipped
from citewell.topics.table import (
    MAX_COLUMNS,
    MAX_ROWS,
    Table,
    clean,
    distinct,
    from_grid,
    gather,
    is_header,
    quoted,
    too_many,
    wanted,
)

_VALUE = re.compile(r"\S")


class _Decimal(float):
    """Remembers its spelling: version 3.10 is not version 3.1."""

    def __init__(self, text: str) -> None:
        self.text = text


def _cell(value: Any) -> str:
    if isinstance(value, _Decimal):
        return value.text
    if value is None or value != value:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def table(numbered: Iterable[tuple[int, Any]], layout: Layout, unit: str = "item") -> Table:
    """Items are topics, objects or rows of cells."""
    items = list(islice(numbered, MAX_ROWS + 1))
    if len(items) > MAX_ROWS:
        raise too_many()
    if items and all(isinstance(item, list) for _, item in items):
        return from_grid(gather((number, list(map(_cell, item))) for number, item in items), layout, unit)
    # A bare topic goes under the name that the objects or the layout use for it.
    first = next((item for _, item in items if isinstance(item, dict)), {})
    bare = next((name for name in first if is_header([name], layout)), (wanted(layout) or ["topic"])[0])
    names: dict[str, None] = {}
    objects = []
    for number, item in items:
        if isinstance(item, list | bool):
            raise Invalid(f"The {unit} {number} is neither a topic nor an object with one.")
        objects.append((number, item if isinstance(item, dict) else {bare: item}))
        names |= dict.fromkeys(objects[-1][1])
        if len(names) > MAX_COLUMNS:
            raise TooLarge(f"A table may have at most {MAX_COLUMNS} columns, and the objects have more keys.")
    rows = gather((number, [_cell(item.get(name)) for name in names]) for number, item in objects)
    kept = {number for number, _ in rows}
    empty = [Skipped(row=number, reason="It is empty.") for number, _ in items if number not in kept]
    return Table(distinct(clean(name) or "unnamed" for name in names), rows, unit, empty)


def _values(text: str) -> Iterator[tuple[int, Any]]:
    """Each top-level value with its line, so that JSON and JSON Lines need not be told apart."""
    decoder = json.JSONDecoder(parse_float=_Decimal, strict=False)
    line, counted, end = 1, 0, 0
    while start := _VALUE.search(text, end):
        line, counted = line + text.count("\n", counted, start.start()), start.start()
        value, end = decoder.raw_decode(text, start.start())
        yield line, value


def read(text: str, layout: Layout) -> Table:
    try:
        values = list(islice(_values(text), MAX_ROWS + 1))
        if len(values) != 1:
            return table(values, layout, "line")
        whole = values[0][1]
        if isinstance(whole, dict):
            whole = _listed(whole, layout)
        return table(enumerate(whole if isinstance(whole, list) else [whole], 1), layout)
    except json.JSONDecodeError as error:
        raise Invalid(
            f"This is not valid JSON: line {error.lineno}, column {error.colno}: {error.msg}."
        ) from None
    except RecursionError:
        raise Invalid("The JSON is nested too deeply.") from None
    except ValueError:
        raise Invalid("The JSON holds a number with thousands of digits.") from None


def _listed(whole: dict[str, Any], layout: Layout) -> Any:
    """An object either wraps the list, as `{"topics": [...]}` does, or is the only row."""
    lists = [name for name, value in whole.items() if isinstance(value, list)]
    if not lists or is_header([name for name in whole if name not in lists], layout):
        return whole
    named = [name for name in lists if is_header([name], Layout())] or lists
    if len(named) > 1:
        raise Invalid(f'The JSON holds several lists, {quoted(named)}. Name the right one "topics".')
    return whole[named[0]]
