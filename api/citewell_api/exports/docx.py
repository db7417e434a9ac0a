"""A Word document that uses Word's own styles, so that it can be restyled and edited."""

import io
from datetime import UTC, datetime

import docx
from docx.document import Document
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Pt, RGBColor
from docx.text.paragraph import Paragraph

from citewell.schemas.report import Report
from citewell_api.exports.layout import Line, Part, parts

_ACCENT, _SOFT = RGBColor(0x0B, 0x67, 0x5D), RGBColor(0x5B, 0x62, 0x5F)
_STYLES = {
    "title": "Title",
    "heading": "Heading 1",
    "list": "List Bullet",
    "numbered": "List Number",
    "quote": "Quote",
}


def write(report: Report) -> bytes:
    document = docx.Document()
    laid_out = parts(report)
    _set_styles(document)
    about = document.core_properties
    about.title, about.author, about.comments = laid_out[0].lines[0][0].text[:255], "Citewell", ""
    about.created = about.modified = datetime.now(UTC)
    for part in laid_out:
        if part.kind == "table":
            _table(document, part)
            continue
        numbering = _new_numbering(document) if part.kind == "numbered" else None
        for line in part.lines:
            paragraph = document.add_paragraph(style=_STYLES.get(part.kind))
            if numbering:
                paragraph._p.get_or_add_pPr().get_or_add_numPr().get_or_add_numId().val = numbering
            _draw(paragraph, line)
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def _set_styles(document: Document) -> None:
    for name in ("Normal", "Title", "Heading 1"):
        style = document.styles[name]
        fonts = style.element.get_or_add_rPr().get_or_add_rFonts()
        # A theme's font would win over the named one.
        fonts.attrib.pop(qn("w:eastAsiaTheme"), None)
        fonts.set(qn("w:eastAsia"), "Microsoft YaHei")
        if name != "Normal":
            style.font.color.rgb = _ACCENT
    document.styles["Title"].font.size = Pt(22)
    document.styles["Quote"].font.italic = False
    document.styles["Quote"].paragraph_format.left_indent = Pt(18)


def _new_numbering(document: Document) -> int:
    """Without this, Word counts on from the list before."""
    numberings = document.part.numbering_part.element
    shared = numberings.num_having_numId(document.styles["List Number"].element.pPr.numPr.numId.val)
    own = numberings.add_num(shared.abstractNumId.val)
    own.add_lvlOverride(0).add_startOverride(1)
    return int(own.numId)


def _table(document: Document, part: Part) -> None:
    table = document.add_table(0, part.columns, "Table Grid")
    for first in range(0, len(part.lines), part.columns):
        for cell, line in zip(table.add_row().cells, part.lines[first : first + part.columns], strict=True):
            _draw(cell.paragraphs[0], line, bold=first == 0)
    table.rows[0]._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
    document.add_paragraph()


def _draw(paragraph: Paragraph, line: Line, *, bold: bool = False) -> None:
    for piece in line:
        run = paragraph.add_run(piece.text)
        run.bold = bold or None
        if piece.style == "code":
            run.font.name = "Consolas"
        elif piece.style == "note":
            run.font.color.rgb = _SOFT
        elif piece.style == "cite":
            run.font.superscript = True
        if piece.url:
            run.font.color.rgb = _ACCENT
            target = paragraph.part.relate_to(piece.url, RELATIONSHIP_TYPE.HYPERLINK, is_external=True)
            link = OxmlElement("w:hyperlink", {qn("r:id"): target})
            paragraph._p.append(link)
            link.append(run._r)
