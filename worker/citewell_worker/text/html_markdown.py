"""An HTML tree as Markdown in which a sentence is one line and a table row makes sense alone."""

import re
from itertools import takewhile, zip_longest

from lxml.etree import iterwalk
from lxml.html import HtmlElement

from citewell_worker.text import markdown

_HEADINGS = {f"h{level}": "#" * level + " " for level in range(1, 7)}
_BLOCKS = frozenset(
    re.findall(
        r"\w+",
        """address article aside blockquote br caption center dd details div dl dt fieldset figcaption figure
        footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol p pre section summary table
        td th tr ul""",
    )
)
# Style sheets set these apart on screen, though nothing in the markup does.
_BOXED = ("span", "a", "label", "time", "small")
_MOST_COLUMNS = 100
_MOST_REPEATED_CHARS = 200


class _Writer:
    def __init__(self) -> None:
        self.blocks: list[str] = []
        self.words: list[str] = []
        self.heading = ""
        self.marker = ""
        self.indents: list[str] = []

    def end_line(self) -> None:
        text = " ".join("".join(self.words).split())
        self.words.clear()
        if not text:
            return
        indent = "".join(self.indents[:8])
        if self.heading:
            self.add(self.heading + text.strip("¶# "))
        elif self.marker:
            self.blocks.append(f"\n{indent[: -len(self.marker)]}{self.marker}{text}")
        elif indent:
            self.blocks.append(f"\n{indent}{text}")
        else:
            self.add(f"\\{text}" if text.startswith(("# ", "```", "~~~")) else text)
        self.marker = ""

    def add(self, block: str) -> None:
        self.blocks.append(f"\n\n{block}\n")


def to_markdown(root: HtmlElement) -> str:
    out = _Writer()
    numbers: list[int | None] = []
    walk = iterwalk(root, events=("start", "end"))
    for event, element in walk:
        tag = element.tag
        if tag in _BLOCKS:
            out.end_line()
        if event == "end":
            if tag in _HEADINGS:
                out.heading = ""
            elif tag in ("ul", "ol"):
                numbers.pop()
            elif tag == "li":
                out.indents.pop()
                out.marker = ""
            out.words.append(element.tail or (" " if _beside_another_box(element) else ""))
            continue
        if whole := _whole_block(element):
            out.add(whole)
            walk.skip_subtree()
            continue
        if tag == "code" and not out.heading and not len(element) and (element.text or "").strip():
            out.words.append(element.text if "`" in element.text else f"`{element.text}`")
            continue
        if tag in _HEADINGS:
            out.heading = _HEADINGS[tag]
        elif tag in ("ul", "ol"):
            numbers.append(_number(element, "start", 999) if tag == "ol" else None)
        elif tag == "li":
            out.marker = "- "
            if numbers and (number := numbers[-1]) is not None:
                out.marker, numbers[-1] = f"{number}. ", number + 1
            out.indents.append(" " * len(out.marker))
        out.words.append(element.text or "")
    out.end_line()
    return markdown.clean("".join(out.blocks).replace("\n\n\n", "\n\n")).strip()


def _beside_another_box(element: HtmlElement) -> bool:
    """Tell "<span>$10</span><span>a month</span>" from a word or number that is merely styled in parts."""
    following = element.getnext() if element.tag in _BOXED else None
    if following is None or following.tag not in _BOXED or not element.text or not following.text:
        return False
    joint = element.text[-1] + following.text[0]
    return len(element.text) > 1 and bool(re.fullmatch(r"[a-z\d%.][A-Z$€£¥]|\d[a-z]", joint))


def _whole_block(element: HtmlElement) -> str:
    if element.tag == "pre" and (code := _plain(element, "\n")).strip():
        language = re.search(r"lang(?:uage)?-(\w+)", " ".join(element.xpath("@class | code/@class")))
        return markdown.fenced(code, language[1] if language else "")
    return _table(element) if element.tag == "table" else ""


def _plain(root: HtmlElement, separator: str) -> str:
    parts = []
    for event, element in iterwalk(root, events=("start", "end")):
        if event == "start":
            parts.append(element.text or "")
        elif element is not root:
            if element.tag in _BLOCKS or (separator == " " and _beside_another_box(element)):
                parts.append(separator)
            parts.append(element.tail or "")
        if event == "start" and separator == " " and element.tag in _BLOCKS:
            parts.insert(-1, " ")
    return "".join(parts)


def _table(table: HtmlElement) -> str:
    """Write a table of data. Return "" for one that only arranges the page, whose cells are paragraphs."""
    if table.get("role") == "presentation" or next(table.iterdescendants("table"), None) is not None:
        return ""
    rows = [cells for row in table.iter("tr") if (cells := list(row.iterchildren("td", "th")))]
    headers = len(list(takewhile(_is_header, rows[:3])))
    if len(rows) < 2 or max(map(len, rows)) < 2:
        return ""
    if not headers and table.xpath("boolean(.//pre | .//h1 | .//h2 | .//td[string-length() > 1500])"):
        return ""
    grid = _grid(rows)
    if 1 < headers < len(grid):
        names = zip_longest(*grid[:headers], fillvalue="")
        grid[:headers] = [[" ".join(dict.fromkeys(filter(None, column))) for column in names]]
    grid = [row for row in grid if any(row)]
    if not grid:
        return ""
    grid[0] += [""] * (max(map(len, grid)) - len(grid[0]))
    text = markdown.table(grid)
    # In a list of properties the first row is no header, and must not be shown above the others.
    if not headers and len(grid[0]) == 2:
        text = text.replace("\n|---|---|", "", 1)
    caption = table.find("caption")
    return text if caption is None else f"{' '.join(_plain(caption, ' ').split())}\n\n{text}"


def _is_header(cells: list[HtmlElement]) -> bool:
    return cells[0].getparent().getparent().tag == "thead" or (
        cells[-1].tag == "th" and all(cell.tag == "th" for cell in cells[1:])
    )


def _grid(rows: list[list[HtmlElement]]) -> list[list[str]]:
    """Lay cells out in columns, repeating one that spans several in each of its places."""
    grid = []
    spanning: dict[int, tuple[str, int]] = {}
    for number, cells in enumerate(rows):
        row = {column: text for column, (text, until) in spanning.items() if number < until}
        column = 0
        for cell in cells:
            text = _cell_text(cell)
            repeat = text if len(text) <= _MOST_REPEATED_CHARS and len(cells) > 1 else ""
            for place in range(_number(cell, "colspan", _MOST_COLUMNS) if column < _MOST_COLUMNS else 1):
                while column in row:
                    column += 1
                row[column] = repeat if place else text
                if (height := _number(cell, "rowspan", len(rows))) > 1 and column < _MOST_COLUMNS:
                    spanning[column] = repeat, number + height
        grid.append([row.get(column, "") for column in range(max(row) + 1)])
    return grid


def _cell_text(cell: HtmlElement) -> str:
    # A tick in a table of features is often a picture, which says "Included" only in its label.
    text = " ".join(_plain(cell, " ").split())
    return text or " ".join(dict.fromkeys(cell.xpath(".//@aria-label | .//@alt")))[:40]


def _number(element: HtmlElement, name: str, most: int) -> int:
    value = element.get(name, "").strip()[:6]
    return max(1, min(int(value), most)) if value.isdecimal() else 1
