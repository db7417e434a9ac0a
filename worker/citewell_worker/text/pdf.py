"""PDF files, through PDFium, which is not thread-safe."""

import ctypes
import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium

from citewell_worker.text import markdown
from citewell_worker.text.document import MAX_PDF_PAGES, Document, Unreadable, check_length
from citewell_worker.text.layout import Line, lay_out

# PDFium puts U+FFFE where a hyphen ended a line, and no line break.
_LINE = re.compile(r"[^\s\ufffe][^\r\n\ufffe]*\ufffe?")
_WORD = re.compile(r"\S+")
_NUMBER = re.compile(r"\d[\d.,−-]*\d")
_LEADER = re.compile(r"(?: ?\.){5,} ?")
_MONOSPACED = re.compile(rb"(?i)mono(?!type)|courier|consol|menlo|cmtt|sftt|nimbusmon")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl", "\uf0b7": "•"})
_FILE_NAME = re.compile(r"(?i)^(untitled|microsoft (word|powerpoint)|powerpoint)|\.\w{3,4}$")


def read_pdf(data: bytes) -> Document:
    try:
        with closing(pypdfium2.PdfDocument(data)) as pdf:
            if len(pdf) > MAX_PDF_PAGES:
                message = f"The PDF has {len(pdf):,} pages, over the limit of {MAX_PDF_PAGES:,}. Split it."
                raise Unreadable("too_large", message)
            pages, pictures, characters = [], [], 0
            for page in pdf:
                with closing(page), closing(page.get_textpage()) as text_page:
                    characters += text_page.count_chars()
                    check_length(characters)
                    pages.append(list(_lines(text_page)))
                    if text_page.count_chars() < 50 and _is_picture(page):
                        pictures.append(len(pages))
            title = pdf.get_metadata_value("Title").strip()
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
            raise Unreadable("encrypted", "The PDF needs a password. Save a copy without one.") from error
        raise Unreadable("broken", "The PDF is damaged or cut short. Get a new copy.") from error
    text, page_starts = lay_out(pages)
    # A scan may still carry a stamp, a page number or a typed cover.
    if len(pictures) >= 0.9 * len(pages) and len(text) < 50 * len(pages):
        raise Unreadable("scanned", "The PDF holds pictures of pages, not text. Run OCR on it first.")
    if not title or _FILE_NAME.search(title):
        title = heading[1] if (heading := re.search(r"^##? (.+)", text[:500], re.MULTILINE)) else ""
    return Document(title, text, "pdf", page_starts=page_starts, picture_pages=pictures)


def _is_picture(page: Any) -> bool:
    width, height = page.get_size()
    for image in page.get_objects(filter=[pdfium.FPDF_PAGEOBJ_IMAGE]):
        left, bottom, right, top = image.get_bounds()
        if (right - left) * (top - bottom) > 0.25 * width * height or image.level:
            return True
    return False


def _lines(text_page: Any) -> Iterator[Line]:
    text, handle = text_page.get_text_range(), text_page.raw
    rectangle, matrix = pdfium.FS_RECTF(), pdfium.FS_MATRIX()
    font = ctypes.create_string_buffer(64)
    # PDFium counts in UTF-16 units, and its text leaves some characters of the page out.
    wide = [found.start() for found in re.finditer("[\U00010000-\U0010ffff]", text)]
    aligned = not wide and len(text) == text_page.count_chars()

    def index(offset: int) -> int:
        if aligned:
            return offset
        return int(pdfium.FPDFText_GetCharIndexFromTextIndex(handle, offset + bisect_left(wide, offset)))

    def edges(offset: int) -> tuple[float, float]:
        pdfium.FPDFText_GetLooseCharBox(handle, index(offset), rectangle)
        return rectangle.left, rectangle.right

    def style(offset: int) -> tuple[float, bool]:
        pdfium.FPDFText_GetMatrix(handle, index(offset), matrix)
        pdfium.FPDFText_GetFontInfo(handle, index(offset), font, len(font), None)
        size = pdfium.FPDFText_GetFontSize(handle, index(offset)) * math.hypot(matrix.c, matrix.d)
        return round(abs(size), 1) or 1.0, bool(_MONOSPACED.search(font.value))

    def written(start: int, end: int) -> str:
        """Mark where a number goes on in smaller digits: an exponent or a footnote is not part of it."""
        cuts = [start, end]
        for number in _NUMBER.finditer(text, start, end):
            small = 0.85 * style(number.start())[0]
            if style(number.end() - 1)[0] < small:
                cuts.append(next(at for at in range(*number.span()) if style(at)[0] < small))
        cell = "^".join(text[a:b] for a, b in pairwise(sorted(cuts)))
        return _LEADER.sub(" … ", markdown.clean(cell).translate(_LIGATURES)).strip()

    for found in _LINE.finditer(text):
        content = found[0].rstrip()
        first, last = found.start(), found.start() + len(content) - 1
        left, right = edges(first)[0], edges(last)[1]
        edges(middle := _WORD.search(text, (first + last) // 2, last + 1).start())  # type: ignore[union-attr]
        bottom = rectangle.bottom
        sizes, monospaced = zip(*map(style, (first, middle, last)), strict=True)
        size = sorted(sizes)[1]
        cuts = []
        # Only a line that is wide for its letters can have columns, and measuring each word is slow.
        if not all(monospaced) and right - left > 0.52 * size * len(content):
            words = _WORD.finditer(text, first, last + 1)
            cuts = [
                b.start()
                for a, b in pairwise(words)
                if edges(b.start())[0] - edges(a.end() - 1)[1] > 1.2 * size
            ]
        cells = [written(start, end) for start, end in pairwise([first, *cuts, last + 1])]
        if any(cells):
            yield Line(cells, left, right, bottom, size, all(monospaced), content.endswith("\ufffe"))
