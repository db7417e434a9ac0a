"""Files made on the spot, by the programs that people make them with where one is at hand."""

import contextlib
import gzip
import io
import zipfile
from pathlib import Path

import docx
import pypdfium2
import typst

XMLNS = "http://schemas.openxmlformats.org"
RELATIONS = f"{XMLNS}/officeDocument/2006/relationships"


def saved(name):
    """A file in a format that no installed library writes. LibreOffice saved them; msoffcrypto locked one."""
    return gzip.decompress((Path(__file__).parent / "files" / f"{name}.gz").read_bytes())


def pdf(markup):
    return typst.compile(markup.encode(), ignore_system_fonts=True)


def blank_pdf(pages, *, pictures=False):
    document, out = pypdfium2.PdfDocument.new(), io.BytesIO()
    for _ in range(pages):
        page = document.new_page(200, 200)
        if pictures:
            image = pypdfium2.PdfImage.new(document)
            image.set_bitmap(pypdfium2.PdfBitmap.new_native(8, 8, pypdfium2.raw.FPDFBitmap_BGR))
            image.set_matrix(pypdfium2.PdfMatrix().scale(200, 200))
            page.insert_obj(image)
            page.gen_content()
        page.close()
    document.save(out)
    document.close()
    return out.getvalue()


def joined_pdf(*parts):
    out = io.BytesIO()
    with contextlib.closing(pypdfium2.PdfDocument.new()) as whole:
        for part in parts:
            with contextlib.closing(pypdfium2.PdfDocument(part)) as pages:
                whole.import_pages(pages)
        whole.save(out)
    return out.getvalue()


def locked_pdf():
    lock = b"/Encrypt<</Filter/Standard/V 1/R 2/P -1/O(%s)/U(%s)>>" % (b"o" * 32, b"u" * 32)
    head, _, tail = blank_pdf(1).rpartition(b"/Root")
    return head + lock + b"/Root" + tail


def word(heading, paragraph, rows=()):
    document, out = docx.Document(), io.BytesIO()
    document.add_heading(heading, 1)
    document.add_paragraph(paragraph)
    if rows:
        table = document.add_table(0, len(rows[0]))
        for row in rows:
            for cell, text in zip(table.add_row().cells, row, strict=True):
                cell.text = text
    document.save(out)
    return out.getvalue()


def archive(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in files.items():
            packed.writestr(name, content)
    return out.getvalue()


def _relation(kind, *targets):
    relations = "".join(
        f'<Relationship Id="r{n}" Type="{RELATIONS}/{kind}" Target="{target}"/>'
        for n, target in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{XMLNS}/package/2006/relationships">{relations}</Relationships>'


def workbook(rows):
    space = f'xmlns="{XMLNS}/spreadsheetml/2006/main" xmlns:r="{RELATIONS}"'
    cells = "".join(
        f'<row r="{n}">'
        + "".join(
            f'<c r="{"ABCDEF"[i]}{n}" t="inlineStr"><is><t>{text}</t></is></c>' for i, text in enumerate(row)
        )
        + "</row>"
        for n, row in enumerate(rows, 1)
    )
    sheets = '<sheets><sheet name="Prices" sheetId="1" r:id="r1"/></sheets>'
    return archive(
        {
            "_rels/.rels": _relation("officeDocument", "xl/workbook.xml"),
            "xl/workbook.xml": f"<workbook {space}>{sheets}</workbook>",
            "xl/_rels/workbook.xml.rels": _relation("worksheet", "sheet1.xml"),
            "xl/sheet1.xml": f"<worksheet {space}><sheetData>{cells}</sheetData></worksheet>",
        }
    )


def slides(*texts):
    space = f'xmlns:p="{XMLNS}/presentationml/2006/main" '
    space += f'xmlns:a="{XMLNS}/drawingml/2006/main" xmlns:r="{RELATIONS}"'
    shape = "<p:sp><p:txBody><a:p><a:r><a:t>{}</a:t></a:r></a:p></p:txBody></p:sp>"
    parts = {
        f"slide{n}.xml": f"<p:sld {space}><p:cSld><p:spTree>{shape.format(text)}</p:spTree></p:cSld></p:sld>"
        for n, text in enumerate(texts, 1)
    }
    order = "".join(f'<p:sldId id="{255 + n}" r:id="r{n}"/>' for n, _ in enumerate(parts, 1))
    order = f"<p:sldIdLst>{order}</p:sldIdLst>"
    return archive(
        {
            "_rels/.rels": _relation("officeDocument", "ppt/presentation.xml"),
            "ppt/presentation.xml": f"<p:presentation {space}>{order}</p:presentation>",
            "ppt/_rels/presentation.xml.rels": _relation("slide", *parts),
            **{f"ppt/{name}": part for name, part in parts.items()},
        }
    )
