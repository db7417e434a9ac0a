"""Bytes to a Document. The bytes choose the reader; the name only tells kinds of plain text apart."""

import gzip
import io
import re
import zlib
from dataclasses import replace
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from citewell.encoding import decode
from citewell_worker.text import markdown, plain
from citewell_worker.text.document import (
    MAX_BYTES,
    MAX_HTML_BYTES,
    Document,
    Unreadable,
    check_length,
    check_size,
)

_TITLE_CHARS = 300
_OFFICE_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")
_PDF_START = re.compile(rb"(?:\A|[\r\n])[\s\xef\xbb\xbf]*%PDF-\d")
_BINARY = re.compile("[\x01-\x08\x0e-\x1a]")
_PREAMBLE = r"\s*(?:(?><\?xml.*?>|<!--.*?-->)\s*)*+"
_HTML_PAGE = re.compile(_PREAMBLE + r"<(?:!doctype\s+html|html|head|body)\b", re.IGNORECASE | re.DOTALL)
_TAG = re.compile(r"<[a-zA-Z][a-zA-Z0-9]*[\s/>]")


def extract(data: bytes, *, name: str, content_type: str = "") -> Document:
    """Read a file or a web page. `name` is its URL or file name. Raises Unreadable.

    Native code runs here without limits: for bytes from outside, use `citewell_worker.parsing.Parser`.
    """
    check_size(len(data))
    url = name if name.lower().startswith(("http://", "https://")) else ""
    path = PurePosixPath(unquote(urlsplit(url).path) if url else name.replace("\\", "/"))
    if data.startswith(b"\x1f\x8b"):
        data, path = _gunzip(data), PurePosixPath(str(path).removesuffix(".gz"))
    document = _read(data, url, path.suffix.lower(), content_type.lower())
    check_length(len(document.text))
    if not document.text.strip() and not document.needs_browser:
        raise Unreadable("empty", "There is no text in it.")
    title = " ".join(markdown.clean(document.title or path.name or name).split())
    return replace(document, title=title[:_TITLE_CHARS])


def _read(data: bytes, url: str, suffix: str, content_type: str) -> Document:
    # Readers are imported on first use: each costs time and memory that most processes never need.
    if data.startswith(_OFFICE_SIGNATURES):
        from citewell_worker.text.office import read_office

        return read_office(data)
    if _PDF_START.search(data, 0, 1024) and (data.startswith(b"%PDF") or b"startxref" in data[-2048:]):
        from citewell_worker.text.pdf import read_pdf

        return read_pdf(data)

    text = decode(data)
    if len(_BINARY.findall(text, 0, 4096)) > max(2, min(len(text), 4096) // 100):
        raise Unreadable(
            "unsupported",
            "This is an image, a program or other binary data. Give a PDF, an Office file, HTML or text.",
        )
    text = markdown.clean(text)
    media_type = content_type.partition(";")[0].strip()
    labelled_html = "html" in media_type or suffix in (".html", ".htm", ".xhtml", ".xls", ".doc")
    is_source = suffix in plain.LANGUAGES and not url and not labelled_html
    if not is_source and (_HTML_PAGE.match(text, 0, 8192) or (labelled_html and _TAG.search(text, 0, 8192))):
        from citewell_worker.text.html import read_html

        check_size(len(data), MAX_HTML_BYTES, "The page")
        return read_html(text, url)
    check_length(len(text))
    if not text.strip():
        return Document("", "", "text")
    if suffix in (".pdf", ".docx", ".xlsx", ".pptx") and not url:
        raise Unreadable("broken", f"This is not a {suffix} file, whatever its name says. Save it again.")
    if suffix in (".csv", ".tsv", ".xls") or media_type in ("text/csv", "text/tab-separated-values"):
        return plain.read_csv(text)
    if suffix in (".md", ".markdown", ".mdx") or media_type == "text/markdown":
        return markdown.read_markdown(text, url)
    if language := plain.LANGUAGES.get(".json" if media_type.endswith("json") else suffix):
        return plain.read_code(text, language)
    return replace(markdown.read_markdown(text, url), kind="text")


def _gunzip(data: bytes) -> bytes:
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            unpacked = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Unreadable("broken", "The gzip file is damaged or cut short. Get a new copy.") from error
    check_size(len(unpacked), what="Unpacked, the file")
    return unpacked
