"""A page's whole text without its navigation, for pages on which no article stands out."""

import re
from collections import Counter

from lxml.etree import strip_elements
from lxml.html import HtmlElement

from citewell_worker.text.html_markdown import to_markdown

_BOXES = (
    "div",
    "section",
    "ul",
    "ol",
    "dl",
    "form",
    "header",
    "footer",
    "aside",
    "nav",
    "span",
    "p",
    "table",
)
_CHROME_ROLES = {
    "navigation",
    "banner",
    "contentinfo",
    "complementary",
    "dialog",
    "alertdialog",
    "menu",
    "search",
}
_CHROME_NAME = re.compile(
    r"(?<![a-z])(nav(bar|igation|header|footer)?|menu|footer|sidebar|breadcrumbs?|cookies?|consent|modal|popup|drawer|newsletter"
    r"|share|social|related|recommend\w*|filters?|facets?|pagination|dropdown|ads?|sr-only|visually-hidden"
    r"|toolbar|login|signature|comments?)(?![a-z])"
)
_HIDDEN = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden")
_NOT_TEXT = (
    "script",
    "noscript",
    "template",
    "title",
    "select",
    "button",
    "textarea",
    "iframe",
    "dialog",
    "rt",
)


def whole_text(tree: HtmlElement) -> str:
    """Return the page as Markdown without menus, side bars and lists of links. Changes `tree`."""
    strip_elements(tree, *_NOT_TEXT, with_tail=False)
    letters, linked = _letters(tree)
    own_letters = letters[tree] - linked[tree]
    stack = [tree]
    while stack:
        element = stack.pop()
        if element is not tree and _is_chrome(element, letters[element], linked[element], own_letters):
            element.clear(keep_tail=True)
        elif element.tag != "pre":
            stack += element
    return to_markdown(tree)


def _letters(tree: HtmlElement) -> tuple[Counter[HtmlElement], Counter[HtmlElement]]:
    """Count the characters under each element, and those of them in links, in one pass."""
    letters: Counter[HtmlElement] = Counter()
    linked: Counter[HtmlElement] = Counter()
    for element in reversed(list(tree.iter())):
        size = letters[element] = letters[element] + len((element.text or "").strip())
        # A link around a whole card, as in a grid of products, is content.
        if element.tag == "a" and (len(element) < 2 or size < 25):
            linked[element] = size
        parent = element.getparent()
        letters[parent] += size + len((element.tail or "").strip())
        linked[parent] += linked[element]
    return letters, linked


def _is_chrome(element: HtmlElement, letters: int, linked: int, page_letters: int) -> bool:
    if element.get("hidden") == "" or _HIDDEN.search(element.get("style", "")):
        # Some pages stay hidden as a whole until their scripts have run.
        return letters < max(0.8 * page_letters, 500)
    # Names mislead ("has-sidebar"), so whatever holds much of the page's own text stays.
    if element.tag not in _BOXES or letters - linked > 0.4 * page_letters:
        return False
    if element.tag in ("nav", "footer", "aside") or element.get("role") in _CHROME_ROLES:
        return True
    if element.tag == "header" and element.find(".//h1") is None and linked:
        return True
    # Ids are often made from a section's heading ("#cookies"), so one that opens with a heading is trusted.
    headed = len(element) and element[0].tag in ("h1", "h2", "h3", "h4") and linked < 0.3 * letters
    if _CHROME_NAME.search(f"{element.get('class', '')} {'' if headed else element.get('id', '')}".lower()):
        return True
    return element.tag in ("ul", "ol", "div", "dl") and len(element) >= 3 and linked > 0.8 * letters
