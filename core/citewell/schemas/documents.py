"""Uploaded documents, and the collections that hold them."""

import re
import unicodedata
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from citewell.schemas.common import Input, Problem, Schema

MAX_UPLOAD_BYTES = 100_000_000
MAX_UPLOAD_FILES = 200
MAX_NAME_CHARS = 500

DocumentStatus = Literal["pending", "ready", "failed"]


def document_name(name: str) -> str:
    """A file's name as it is stored: one line, and the same from macOS as from elsewhere."""
    # Forms send a file name's quotation marks and line breaks percent-encoded.
    name = re.sub("%0[9AD]", " ", name.replace("%22", '"'))
    return unicodedata.normalize("NFC", re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", name)).strip()


def _collection_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise ValueError("must be 1 to 100 letters, digits, spaces, dots or dashes, a letter or digit first")
    return name


class Document(Schema):
    id: str
    name: str = Field(examples=["reports/2026-q3.pdf"])
    collection: str | None
    status: DocumentStatus
    error: Problem | None
    """Why it could not be read: `scanned`, `encrypted`, `broken`, `unsupported`, `too_large`, `empty`, ...

    A `ready` document has one, `partly_scanned`, if some of its pages were left out.
    """
    title: str | None
    kind: str | None
    """What the bytes turned out to be, such as `pdf` or `docx`."""
    size: int
    sha256: str
    page_id: str | None
    """Its text is at `/v1/pages/{page_id}`."""
    updated_at: datetime


class NewCollection(Input):
    name: Annotated[str, AfterValidator(_collection_name)] = Field(examples=["handbook"])


class DocumentCounts(Schema):
    pending: int = 0
    ready: int = 0
    failed: int = 0


class Collection(Schema):
    name: str
    counts: DocumentCounts
    created_at: datetime


class CollectionQuery(Input):
    query: str = Field(min_length=1, max_length=2000, examples=["parental leave"])
    limit: int = Field(10, ge=1, le=50)


class Match(Schema):
    """A document, with its passage that best fits the query."""

    name: str
    title: str
    page_id: str
    start: int
    end: int
    text: str
    pdf_page: int | None
