"""A report as a file. Each format's library is imported when it is first used."""

import re
import unicodedata
from importlib import import_module
from typing import Literal

from citewell.schemas.report import Report

Format = Literal["md", "html", "pdf", "docx"]

MEDIA_TYPES: dict[str, str] = {
    "md": "text/markdown; charset=utf-8",
    "html": "text/html; charset=utf-8",
    "pdf": "application/pdf",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
}
# At four bytes a character, this leaves room under a file system's 255.
MAX_NAME_CHARS = 48


def export(report: Report, format: Format) -> tuple[bytes, str]:
    """The file and its media type. Raises `Conflict` for a PDF whose letters no installed font has."""
    if format == "md":
        return report.markdown.encode(), MEDIA_TYPES[format]
    return import_module(f"{__name__}.{format}").write(report), MEDIA_TYPES[format]


def file_name(topic: str, id: str) -> str:
    """Without an extension: short, safe on every system, and distinct for each job."""
    kept = (c if unicodedata.category(c)[0] in "LMN" else "-" for c in unicodedata.normalize("NFKC", topic))
    words = re.sub("-+", "-", "".join(kept).lower()).strip("-")[:MAX_NAME_CHARS].rstrip("-")
    return f"{words or 'report'}-{id[-10:]}"
