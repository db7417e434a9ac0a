"""Web pages: the main content as Markdown, with title, date and links.

Trafilatura is good at finding where an article is, but drops tables, cards and posts within and around it.
So its result marks a range of the whole page, and that range is what is kept.
"""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import date
from itertools import islice

import lxml.html
import trafilatura
from lxml.etree import ErrorLevels, ParserError, strip_elements, strip_tags
from lxml.html import HtmlElement

from citewell_worker.text import markdown
from citewell_worker.text.document import MAX_HTML_DEPTH, Document, Unreadable
from citewell_worker.text.walls import is_wall
from citewell_worker.text.whole_page import whole_text

# Pages larger than this are manuals or tables, which are all content, and slow to search for an article.
_MOST_ELEMENTS = 30_000
_TELLING_LETTERS = 20
_ARTICLE_LETTERS = 5_000
_NOT_LETTERS = re.compile(r"^[\s\d.]+\s|[\W_]+")
_PRICE = re.compile(r"[$€£¥￥]\s?\d|\d\s?(?:元|€|USD|EUR)")
_DATE_FIELD = re.compile(
    r"(?i)(?:\w+[:.-])*(?:published(?:_time|_at)?|date_?published|pub(?:lish|lication)?[-_]?(?:date|time)"
    r"|release_date|date|issued|citation_(?:publication_)?date)"
)
_DATE_IN_DATA = re.compile(r'"(?:datePublished|pubDate)"\s*:\s*"([^"]{8,40})"')
_DATE_IN_URL = re.compile(r"/(20\d\d)[/-]?([01]\d)[/-]?([0-3]\d)(?!\d)")
_DATE_IN_TEXT = re.compile(r"[发發][布佈表](?:[时時][间間]|日期|[于於])\s*[:：]?\s*(\d{4}.{4,8})")


def read_html(source: str, url: str) -> Document:
    tree = _parse(source)
    scripted = any(script.get("type") != "application/ld+json" for script in tree.iter("script"))
    published_at = _published_at(tree, source, url)
    strip_elements(tree, "style", "link", with_tail=False)
    for picture in list(tree.iter("svg")):
        picture[:] = []
    # Emphasis marks would only clutter quotations.
    strip_tags(tree, "b", "strong", "i", "em", "u", "mark")
    _keep_number_marks(tree)
    title = _title(tree)
    links = [(link.text_content(), link.get("href")) for link in tree.iter("a") if link.get("href")]
    base = next((found for _, found in markdown.web_links(_bases(tree), url)), url)

    article, whole = _article(tree), whole_text(tree)
    text = _main_content(article, whole)
    inside = text[:100_000]
    links = sorted(links[:2000], key=lambda link: len(link[0]) < 4 or " ".join(link[0].split()) not in inside)
    # Where Trafilatura finds next to nothing it returns the menus too, which would disguise a wall.
    shown = whole if whole and len(text) < 500 and is_wall(title, whole, scripted=False) else text
    wall = bool(url) and is_wall(title, shown, scripted=scripted)
    return Document(title, text, "html", published_at, markdown.web_links(links, base), needs_browser=wall)


def _parse(source: str) -> HtmlElement:
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    # Browsers show what follows a misplaced end tag; the parser would drop it.
    source = re.sub(r"(?i)</(?:body|html)\s*>", "", source)
    try:
        tree = lxml.html.document_fromstring(source.encode(), parser)
    except ParserError:
        return lxml.html.Element("html")
    level, depth = [tree], 0
    while level := [child for element in level for child in element]:
        depth += 1
    if depth > MAX_HTML_DEPTH or parser.error_log.filter_from_level(ErrorLevels.FATAL):
        raise Unreadable(
            "too_large", f"The page nests its elements over {MAX_HTML_DEPTH} deep. Save it as PDF."
        )
    return tree


def _bases(tree: HtmlElement) -> list[tuple[str, str]]:
    return [("base", base.get("href", "")) for base in tree.iter("base")]


def _keep_number_marks(tree: HtmlElement) -> None:
    """Keep raised digits apart from the number before them: 10<sup>6</sup> is not 106."""
    for raised in tree.iter("sup"):
        first = next((part for part in raised.iter() if part.text), None)
        if first is not None and re.match(r"[-−+]?\d", first.text):
            first.text = f"^{first.text}"
    strip_tags(tree, "sup", "sub")
    # A price that is struck out is no longer the price.
    for struck in tree.iter("del", "s", "strike"):
        if words := struck.text_content().strip():
            struck[:] = []
            struck.tag, struck.text = "span", f" ~~{words}~~ "


def _article(tree: HtmlElement) -> str:
    if tree.xpath("count(//*)") > _MOST_ELEMENTS:
        return ""
    try:
        found = trafilatura.extract(tree, favor_recall=True, fast=True, output_format="markdown")
    except RecursionError:
        return ""
    return markdown.without_links(markdown.clean(found or ""), unescape=True)[0]


def _main_content(article: str, whole: str) -> str:
    article_lines, lines = article.split("\n"), whole.split("\n")
    article_keys, keys = ([_NOT_LETTERS.sub("", line) for line in part] for part in (article_lines, lines))
    size = sum(map(len, article_keys))
    if size < min(sum(map(len, keys)) / 2, _ARTICLE_LETTERS):
        first, last = 0, len(lines) - 1
    elif span := _span(lines, keys, article_keys):
        first, last = span
    else:
        return article
    kept = "\n".join(lines[first : last + 1]).strip()
    words, wanted = Counter(_words(kept)), Counter(_words(article))
    if (words & wanted).total() >= 0.85 * wanted.total():
        return kept
    # Part of the article was taken for navigation, so it leads, and is followed by what it lacks.
    known = set(article_keys)
    rest = [lines[n] for n in range(first, last + 1) if not keys[n] or keys[n] not in known]
    return (
        article
        if size > sum(map(len, keys[first : last + 1])) / 2
        else "\n".join([article, "", *rest]).strip()
    )


def _words(text: str) -> list[str]:
    return re.findall(r"[a-zA-Z]+|\w\w?", text)


def _span(lines: list[str], keys: list[str], article_keys: list[str]) -> tuple[int, int] | None:
    """Find the article's first and last line in the page, widened to take in tables, code and prices."""
    known = {"", *article_keys}
    openings = {key[:_TELLING_LETTERS] for key in known if len(key) >= _TELLING_LETTERS}
    marks = [n for n, key in enumerate(keys) if key[:_TELLING_LETTERS] in openings]
    if not marks:
        return (0, len(lines) - 1) if set(keys) >= known - {""} else None
    prices = [n for n, line in enumerate(lines) if len(line) < 80 and _PRICE.search(line)]
    marks += [n for n, line in enumerate(lines) if line.startswith(("|", "```"))]
    # A price's name stands a little above it.
    marks += [max(prices[0] - 4, 0), prices[-1]] if len(prices) >= 2 else []
    first, last = min(marks), max(marks)
    while first > 0 and (keys[first - 1] in known or lines[first - 1].startswith("#")):
        first -= 1
    while last + 1 < len(lines) and keys[last + 1] in known:
        last += 1
    return first, last


def _title(tree: HtmlElement) -> str:
    """Return the page's title, without the site's name where a heading shows which part is which."""
    declared = tree.xpath('string(//meta[@property="og:title"]/@content)')
    title = " ".join(str(tree.findtext(".//title") or declared).split())
    for heading in islice(tree.iter("h1"), 5):
        text = " ".join(heading.text_content().split()).strip("¶# ")
        if text and (not title or (title.startswith(text) and 2 * len(text) >= len(title))):
            return text
    return title


def _published_at(tree: HtmlElement, source: str, url: str) -> date | None:
    """Return the date that the page declares. A guess would mislead both date filters and readers."""

    def candidates() -> Iterator[str]:
        yield from (found[1] for found in _DATE_IN_DATA.finditer(source))
        for meta in tree.iter("meta"):
            if _DATE_FIELD.fullmatch(
                (meta.get("property") or meta.get("name") or meta.get("itemprop") or "")[:60]
            ):
                yield meta.get("content", "")
        for element in tree.xpath('//time[@pubdate or @itemprop or contains(@class, "publish")]'):
            if element.get("itemprop", "datePublished") == "datePublished":
                yield element.get("datetime", "")
        yield from ("-".join(found) for found in _DATE_IN_URL.findall(url))
        if len(times := tree.xpath("//time/@datetime")) == 1:
            yield times[0]
        yield from (found[1] for found in _DATE_IN_TEXT.finditer(source))

    return next(filter(None, map(markdown.parse_date, candidates())), None)
