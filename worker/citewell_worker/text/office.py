"""Word, Excel and PowerPoint files, old and new, and their OpenDocument, RTF and EPUB kin."""

import io
import re
import zipfile

import anydoc

from citewell_worker.text import markdown, plain
from citewell_worker.text.document import MAX_UNPACKED_BYTES, Document, Unreadable, check_length, check_size

_ENCRYPTED = "The file is protected by a password. Save a copy without one."
_FIRST_HEADING = re.compile(r"#{1,2} +(.+)")
_TABLE = re.compile(r"^\|.*(?:\n\|.*)*+", re.MULTILINE)
_CELL_EDGE = re.compile(r"(?<!\\)\|")


def read_office(data: bytes) -> Document:
    try:
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as archive:
                unpacked = sum(entry.file_size for entry in archive.infolist())
            check_size(unpacked, MAX_UNPACKED_BYTES, "Unpacked, the file")
        kind = anydoc.format_from_bytes(data)
        # A protected .docx or .xlsx is an old-style container that holds a stream of this name.
        if kind is None and "EncryptedPackage".encode("utf-16-le") in data:
            raise Unreadable("encrypted", _ENCRYPTED)
        converted = anydoc.to_markdown_bytes(data, kind)
    except anydoc.EncryptedError as error:
        raise Unreadable("encrypted", _ENCRYPTED) from error
    except anydoc.ResourceLimitError as error:
        advice = "Split it, or save a large sheet as CSV."
        message = f"The file is too large or too deeply nested ({error.limit}). {advice}"
        raise Unreadable("too_large", message) from error
    except anydoc.UnsupportedError as error:
        if not data.startswith(b"PK"):
            # A .doc or .xls that is cut short looks like one of the other formats in the same container.
            message = (
                "The file is damaged, or in an Office format that cannot be read. Save it as PDF or DOCX."
            )
            raise Unreadable("broken", message) from error
        message = "This is an archive, or a format that cannot be read. Unpack it, or save it as PDF or DOCX."
        raise Unreadable("unsupported", message) from error
    except (anydoc.ConvertError, zipfile.BadZipFile) as error:
        raise Unreadable("broken", "The file is damaged or cut short. Open it and save it again.") from error
    check_length(len(converted))
    text, links = markdown.without_links(markdown.clean(converted), unescape=True)
    heading = _FIRST_HEADING.match(text)
    if kind in ("xlsx", "ods"):
        # A workbook's first heading is only the name of a sheet.
        heading, text = None, _TABLE.sub(_as_sheet, text)
    name = "xls" if kind == "xlsx" and not data.startswith(b"PK") else str(kind)
    return Document(heading[1] if heading else "", text, name, links=markdown.web_links(links, ""))


def _as_sheet(table: re.Match[str]) -> str:
    """Find a sheet's real header: the converter takes the first row for it, or leaves it blank."""
    lines = table[0].split("\n")
    del lines[1:2]
    return plain.sheet(
        [[cell.strip().replace("\\|", "|") for cell in _CELL_EDGE.split(line)] for line in lines]
    )
