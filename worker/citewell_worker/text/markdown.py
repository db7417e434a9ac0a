"""Markdown as Citewell stores it: text, headings, lists, tables and code, with links kept apart."""

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from urllib.parse import urldefrag, urljoin

from citewell_worker.text.document import MAX_LINKS, Document

_UNWANTED = re.compile(
    r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u200b\ufeff\ufffe\uffff\ud800-\udfff]"
)
_LINE_END = re.compile("\r\n?|[\x0b\x0c\x85\u2028\u2029]")
_CODE = re.compile(
    r"^[ \t]*(?P<fence>`{3,}+(?=[^`\n]*$)|~{3,}+).*?(?:^[ \t]*(?P=fence)[`~]*[ \t]*$|\Z)"
    r"|(?<![`\\])(?P<ticks>`{1,2})[^`\n]{1,500}(?P=ticks)",
    re.MULTILINE | re.DOTALL,
)
_HELD = re.compile("\x00(\\d+)\x00")
_TARGET = r"""\(\s?(<[^<>\n]*+>|(?:[^\s()]|\([^\s()]*+\))*+)(?:\s+["'][^\n]{0,300}?["'])?\s?\)"""
_IMAGE = re.compile(rf"!\[[^\[\]]*+\]{_TARGET}|<img\s[^<>]*+>")
_LINK = re.compile(rf"(?<!\\)\[((?:\\.|[^\[\]\\]|\[[^\[\]]*+\])*+)\]{_TARGET}")
_ADDRESS = re.compile(r"[/#:]|\.[a-zA-Z]|^$")
_DEFINITION = re.compile(r"""^ {0,3}\[([^\[\]^\n]+)\]: +<?((?:https?:|[./#])[^\s>]*)>?(?: +["(].*)?$""", re.M)
_REFERENCE = re.compile(r"(!?)\[([^\[\]]++)\]\[([^\[\]]*+)\]")
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_ESCAPE = re.compile(r"(?<=[^\n])\\([#>+.-])|\\([\\_*\[\]()<~$!&])")
_FRONT_MATTER = re.compile(r"---\n(\w[\w-]*:.*\n(?:.*\n){0,100}?)---\n")
_TITLE = re.compile(r"\s*(?:#{1,2} +(.+)|(.+)\n={3,}$)", re.MULTILINE)
_DATE = re.compile(r"((?:19|20)\d\d)\s?[-/.年]\s?(\d\d?)\s?[-/.月]\s?(\d\d?)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED_DATE = re.compile(rf"\b(?:(\d\d?) )?({'|'.join(_MONTHS)})[a-z.]*(?: (\d\d?)[a-z]*)?,? (\d{{4}})")


def read_markdown(text: str, url: str = "") -> Document:
    fields: dict[str, str] = {}
    if front := _FRONT_MATTER.match(text):
        # Its fields stay in the text: people keep facts in them.
        fields = dict(re.findall(r"""^(title|date): *["']?(.*?)["']?$""", front[1], re.MULTILINE))
        text = f"{front[1]}\n{text[front.end() :]}"
    text, links = without_links(text)
    heading = _TITLE.match(text, 0, 1000)
    title = fields.get("title") or (heading[1] or heading[2] if heading else "")
    return Document(title, text, "markdown", parse_date(fields.get("date", "")), web_links(links, url))


def clean(text: str) -> str:
    """Unify line ends, and drop what is invisible or cannot be stored: NUL, lone surrogates, soft hyphens."""
    return _UNWANTED.sub("", _LINE_END.sub("\n", text))


def without_links(text: str, *, unescape: bool = False) -> tuple[str, list[tuple[str, str]]]:
    """Replace links by their text and drop images. Return the text, and each link's text and target.

    `unescape` is for converters' output, whose backslashes would show in quotations.
    """
    links: list[tuple[str, str]] = []

    def keep(anchor: str, target: str) -> str:
        links.append((anchor, target))
        return anchor

    def inline(found: re.Match[str]) -> str:
        # In plain text, "f[i](x)" and "[1](2020)" are no links, and their brackets hold facts.
        return keep(found[1], found[2].strip("<>")) if _ADDRESS.search(found[2]) else found[0]

    def strip(prose: str) -> str:
        targets = {label.lower(): target for label, target in _DEFINITION.findall(prose)}

        def reference(found: re.Match[str]) -> str:
            target = targets.get((found[3] or found[2]).lower())
            return found[0] if target is None else "" if found[1] else keep(found[2], target)

        prose = _REFERENCE.sub(reference, _DEFINITION.sub("", _COMMENT.sub("", prose)))
        prose = _LINK.sub(inline, _IMAGE.sub("", prose))
        links.extend(targets.items())
        return _tidy(_ESCAPE.sub(r"\1\2", prose) if unescape else prose)

    text = _outside_code(text, strip).strip()
    return text, [(_HELD.sub("", anchor), target) for anchor, target in links if "\x00" not in target]


def web_links(links: Iterable[tuple[str, str]], base: str) -> list[tuple[str, str]]:
    """Return the first distinct links that have a text and lead to another web page."""
    found: dict[str, str] = {}
    for anchor, target in links:
        if len(found) == MAX_LINKS:
            break
        if not anchor.strip() or target.startswith("#"):
            continue
        with contextlib.suppress(ValueError):
            url = urldefrag(urljoin(base, target.strip())).url
            if url.startswith(("http://", "https://")) and url != base and len(url) <= 2000:
                found.setdefault(clean(url), " ".join(clean(anchor).split())[:150])
    return [(anchor, url) for url, anchor in found.items()]


def table(rows: Sequence[Sequence[str]]) -> str:
    """Write rows as a table, the first as its header."""
    lines = [
        "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) + " |" for row in rows
    ]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def fenced(code: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", code))])
    return f"{fence}{language}\n{code.rstrip().lstrip(chr(10))}\n{fence}"


def parse_date(text: str) -> date | None:
    """Return a date written year first or with its month's name. 01/02/2024 is ambiguous, and gives None."""
    with contextlib.suppress(ValueError):
        if found := _DATE.search(text):
            return date(*map(int, found.groups()))
        if found := _NAMED_DATE.search(text.lower()):
            return date(int(found[4]), _MONTHS.index(found[2]) + 1, int(found[1] or found[3] or 0))
    return None


def _tidy(prose: str) -> str:
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in prose.split("\n")))


def _outside_code(text: str, change: Callable[[str], str]) -> str:
    """Apply `change` with code held out of its reach. `text` is clean, so NUL is free to mark the places."""
    held: list[str] = []

    def hold(found: re.Match[str]) -> str:
        held.append(found[0])
        return f"\x00{len(held) - 1}\x00"

    return _HELD.sub(lambda found: held[int(found[1])], change(_CODE.sub(hold, text)))
