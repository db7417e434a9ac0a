"""Sentences and passages, as exact spans of a page's Markdown."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from citewell_worker.text.terms import UNSPACED, count_tokens

# No passage is longer than this many times the target, even if that cuts a sentence or a row.
HARD_CAP = 3
_HEADING_CHARS = 120
_HEADING_LEVELS = 3
_TABLE_HEADER_CHARS = 600

_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_MARKER = r"(?:[-*+•▪◦●][ \t]|\d{1,3}[.)][ \t]|\d{1,3}、|[（(]\d{1,3}[)）])"
_ITEM = re.compile(_MARKER)
_HEADING = re.compile(r"(#{1,6})[ \t]+(.+)")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-|: \t]+")
_RULE = re.compile(r"[-=*_]{3,}")
_LABEL = re.compile(r"(?!```)[^\n.!?。！？]{1,80}\n\n")

_CLOSERS = r"""["'”’)\]»」』）】》*_]{0,4}(?:[ ]?\[\d[\d, –-]{0,20}\]){0,12}"""
_BOUNDARY = re.compile(
    rf"[。！？।؟][。！？]*{_CLOSERS}"
    rf"|(?P<stop>[.!?]){_CLOSERS}(?=\s)"
    rf"|(?<=[{UNSPACED}])[!?]+{_CLOSERS}"
    rf"|\n(?=[ \t\r]*(?:\n|{_MARKER}|[|]|#{{1,6}} |```))"
    r"|(?<=\|)\r?\n"
)
_NEXT = re.compile(r"\s*(\w+|\S)")
_LAST_WORD = re.compile(r"(?<![\w.])[\w.]+\Z")
_LINE_LABEL = re.compile(r"(?:\A|\n)[ \t#*]*[\d.]+\Z")
_INITIALS = re.compile(r"[A-Z]|(?:[A-Za-z]{1,2}\.)+[A-Za-z]")
_BEFORE_NAME = re.compile(
    r"Mrs?|Ms|Drs?|Prof|St|Mt|Gen|Gov|Sen|Rep|Rev|Lt|Col|Capt|Sgt|vs?|cf|[eE]\.g|i\.e|viz"
)
_BEFORE_NUMBER = re.compile(
    r"nos?|figs?|eqs?|vols?|pp?|ch|sec|art|refs?|tab|approx|ca?|est|ver|rs"
    r"|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec",
    re.IGNORECASE,
)
_MAY_END = re.compile(r"Inc|Ltd|Co|Corp|Bros|Jr|Sr|al|etc|Dept|Univ")
_UNIT = re.compile(r"[^\W\d]{1,2}|min|max|avg|hrs|lbs|spp|incl|excl|resp|.*\.")
_OPENER = re.compile(r"The|This|That|These|Those|It|Its|In|He|She|They|We|But|However|There|An?|If|As|For")
_CUTS = [re.compile(pattern, re.DOTALL) for pattern in (r".*[\n;；]", r".*(?:[,:]\s|[，、：|])", r".*\s")]


@dataclass(frozen=True, slots=True)
class Passage:
    """The span `text[start:end]` of a page, with what a reader needs to understand it alone."""

    start: int
    end: int
    heading: str = ""
    """The nearest headings above, outermost first, joined by " > "."""
    table_header: str = ""
    """The header row, for table rows that come without it."""
    block: int | None = None
    """The same number for all passages of one table or list."""


def sentences(text: str) -> list[tuple[int, int]]:
    """Return the spans of the sentences, without the space around them. A wrapped line ends none."""
    spans = []
    start = 0
    for end in [*(found.end() for found in _BOUNDARY.finditer(text) if _ends_sentence(found)), len(text)]:
        if span := _trimmed(text, start, end):
            spans.append(span)
        start = end
    return spans


def split(text: str, target_tokens: int = 150) -> list[Passage]:
    """Cut a page into passages of whole sentences, list items, table rows or code lines, in order."""
    groups: list[tuple[Passage, list[tuple[int, int]]]] = []
    size = 0
    for unit in _units(text):
        for start, end, tokens in _pieces(text, unit, target_tokens):
            spans = [(start, end)]
            if groups and (groups[-1][0].heading, groups[-1][0].block) == (unit.heading, unit.block):
                before = groups[-1][1]
                added = tokens + count_tokens(text[before[-1][1] : start])
                # A piece joins when that leaves the passage nearer to the target than it was.
                if size + added / 2 <= target_tokens:
                    before += spans
                    size += added
                    continue
                # A label, such as a setting's name, goes with the text under it.
                if unit.block is None and len(before) > 1 and _LABEL.fullmatch(text, before[-1][0], start):
                    together = count_tokens(text[before[-1][0] : end])
                    if together <= HARD_CAP * target_tokens:
                        spans, tokens = [before.pop(), *spans], together
            groups.append((unit, spans))
            size = tokens
    return [replace(first, start=spans[0][0], end=spans[-1][1]) for first, spans in groups]


def _ends_sentence(found: re.Match[str]) -> bool:
    if not found["stop"]:
        return True
    text, at = found.string, found.start()
    following = _NEXT.match(text, found.end())
    if not following:
        return True
    after = following[1]
    before = text[max(at - 16, 0) : at]
    word = last[0] if (last := _LAST_WORD.search(before)) else ""
    if found["stop"] != "." or found.end() > at + 1 or not word:
        return not after.islower()
    if _BEFORE_NAME.fullmatch(word) or _LINE_LABEL.search(before if at <= 16 else "…" + before):
        return False
    if _INITIALS.fullmatch(word) or _MAY_END.fullmatch(word):
        return bool(_OPENER.fullmatch(after))
    if _BEFORE_NUMBER.fullmatch(word):
        return after.istitle() and after.isalpha()
    # Names such as "pgvector" open sentences in lower case; after a unit or an ellipsis, none opens.
    return not (after.islower() and _UNIT.fullmatch(word))


def _trimmed(text: str, start: int, end: int) -> tuple[int, int] | None:
    part = text[start:end].lstrip()
    return (end - len(part), end - len(part) + len(part.rstrip())) if part else None


def _pieces(text: str, unit: Passage, target: int) -> Iterator[tuple[int, int, int]]:
    """Yield (start, end, tokens): the unit whole if it is small enough, else its sentences."""
    body = text[unit.start : unit.end]
    tokens = count_tokens(body)
    if tokens <= (target * HARD_CAP if body.startswith("|") or unit.table_header else target):
        yield unit.start, unit.end, tokens
        return
    for start, end in sentences(body):
        tokens = count_tokens(body[start:end])
        if tokens <= target * HARD_CAP:
            yield unit.start + start, unit.start + end, tokens
            continue
        while start < end:
            cut = _cut(body, start, end, target)
            if span := _trimmed(body, start, cut):
                yield unit.start + span[0], unit.start + span[1], count_tokens(body[span[0] : span[1]])
            start = cut


def _cut(text: str, start: int, end: int, target: int) -> int:
    """Find where to end about `target` tokens of an overlong sentence: at a clause if possible."""
    width = min(end - start, 4 * target)
    while width > 1 and count_tokens(text[start : start + width]) > target:
        width = width * 3 // 4
    if start + width < end:
        for pattern in _CUTS:
            if found := pattern.match(text, start + width // 2, start + width):
                return found.end()
    return start + width


def _units(text: str) -> list[Passage]:
    """Read the Markdown into paragraphs, list items, table rows and code lines."""
    units: list[Passage] = []
    headings: list[tuple[int, str]] = []
    bare: tuple[int, Passage] | None = None  # The last heading and its level, until text comes under it.
    heading = header = fence = kind = ""
    blocks = previous_end = 0
    lines = [found.span() for found in _LINE.finditer(text)]
    for place, (start, end) in enumerate(lines):
        line, gap = text[start:end], text[previous_end:start]
        adjacent = gap.count("\n") == 1
        previous_end = end
        below = text[end : lines[place + 1][1]] if place + 1 < len(lines) else ""
        below = below.strip() if below.count("\n") == 1 else ""
        if fence or (opening := _FENCE.match(line)):
            if fence:
                fence = "" if line.startswith(fence) and not line.strip(fence[0]) else fence
            elif opening:
                fence = opening[0]
            units.append(Passage(start, end, heading))
            kind = "code"
        elif title := _title(line, below, opens_paragraph=not adjacent or not kind):
            # Headings with nothing under them, as in a grid of products, are the content.
            if bare and bare[0] >= title[0]:
                units.append(bare[1])
            headings = [above for above in headings if above[0] < title[0]]
            bare = title[0], Passage(start, end, _path(headings))
            if len(title[1]) > _HEADING_CHARS:
                units.append(bare[1])
                bare = None
            headings.append(title)
            heading, kind = _path(headings), ""
            continue
        elif _RULE.fullmatch(line):
            kind = ""
            continue
        elif kind == "table" and adjacent and "|" in line:
            if _TABLE_RULE.fullmatch(line):
                units[-1] = replace(units[-1], end=end)
            else:
                units.append(Passage(start, end, heading, header, blocks))
        elif line.startswith("|") or ("|" in line and _TABLE_RULE.fullmatch(below)):
            blocks += 1
            _adopt_lead_in(text, units, kind, blocks)
            kind, header = "table", line[:_TABLE_HEADER_CHARS] if _TABLE_RULE.fullmatch(below) else ""
            units.append(Passage(start, end, heading, "", blocks))
        elif _ITEM.match(line):
            if kind != "list":
                blocks += 1
                _adopt_lead_in(text, units, kind, blocks)
            kind = "list"
            units.append(Passage(start, end, heading, "", blocks))
        elif (kind == "prose" and adjacent) or (kind == "list" and (adjacent or gap.endswith(("  ", "\t")))):
            units[-1] = Passage(units[-1].start, end, heading, "", units[-1].block)
        else:
            kind = "prose"
            units.append(Passage(start, end, heading))
        bare = None
    return [*units, bare[1]] if bare else units


def _title(line: str, below: str, *, opens_paragraph: bool) -> tuple[int, str] | None:
    if found := _HEADING.fullmatch(line):
        return len(found[1]), found[2].removesuffix(f" {found[1]}").strip("*¶ ")
    if opens_paragraph and len(below) >= 3 and set(below) in ({"="}, {"-"}) and not _RULE.fullmatch(line):
        return 1 if below[0] == "=" else 2, line
    return None


def _path(headings: list[tuple[int, str]]) -> str:
    return " > ".join(title[:_HEADING_CHARS] for _, title in headings[-_HEADING_LEVELS:])


def _adopt_lead_in(text: str, units: list[Passage], kind: str, block: int) -> None:
    """Keep a short "The plans are:" with the list or table that it introduces."""
    if kind == "prose" and units[-1].end - units[-1].start < 300 and text[units[-1].end - 1] in ":：":
        units[-1] = replace(units[-1], block=block)
