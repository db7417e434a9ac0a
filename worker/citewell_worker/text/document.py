"""What reading a file or a web page gives, and the limits on it."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal

MAX_BYTES = 100_000_000
MAX_HTML_BYTES = 20_000_000
MAX_UNPACKED_BYTES = 500_000_000
MAX_CHARS = 20_000_000
MAX_PDF_PAGES = 5_000
MAX_HTML_DEPTH = 1_000
MAX_LINKS = 200

Cause = Literal["scanned", "encrypted", "broken", "unsupported", "too_large", "empty", "timeout"]


@dataclass(frozen=True, slots=True)
class Document:
    title: str
    text: str
    """Markdown without inline links or images."""
    kind: str
    """html, pdf, docx, doc, xlsx, xls, pptx, csv, markdown, text, code, ..."""
    published_at: date | None = None
    links: list[tuple[str, str]] = field(default_factory=list)
    """Anchor text and absolute URL, those of the main content first."""
    page_starts: list[int] = field(default_factory=list)
    """Where in `text` each page of a PDF begins."""
    needs_browser: bool = False
    """The page is a shell, a challenge or a consent wall: its text must not be used as evidence."""
    picture_pages: list[int] = field(default_factory=list)
    """Pages of a PDF, counted from 1, that are pictures and so are missing from `text`."""


class Unreadable(Exception):
    """The bytes give no text. The message says why, and what a person can do about it."""

    def __init__(self, code: Cause, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def page_number(page_starts: Sequence[int], offset: int) -> int | None:
    """Return the PDF page, counted from 1, that holds `offset`; None for a document without pages."""
    return bisect_right(page_starts, offset) or None


def check_size(size: int, limit: int = MAX_BYTES, what: str = "The file") -> None:
    if size > limit:
        raise Unreadable(
            "too_large", f"{what} is over the limit of {limit // 10**6} MB. Split it into parts."
        )


def check_length(characters: int) -> None:
    if characters > MAX_CHARS:
        raise Unreadable("too_large", f"The text is over the limit of {MAX_CHARS:,} characters. Split it.")
