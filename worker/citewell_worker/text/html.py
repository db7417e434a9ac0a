"""Web pages: the main content as Markdown, with title, date and links."""

import lxml.html
import trafilatura

from citewell_worker.text import markdown
from citewell_worker.text.document import Document
from citewell_worker.text.walls import is_wall


def read_html(source: str, url: str) -> Document:
    tree = lxml.html.document_fromstring(
        source.encode(), lxml.html.HTMLParser(encoding="utf-8", remove_comments=True)
    )
    title = tree.findtext(".//title") or ""
    links = markdown.web_links(((a.text_content(), a.get("href", "")) for a in tree.iter("a")), url)
    text = markdown.clean(trafilatura.extract(tree, favor_recall=True, output_format="markdown") or "")
    wall = bool(url) and is_wall(title, text, scripted=tree.find(".//script") is not None)
    return Document(title, text, "html", None, links, needs_browser=wall)
