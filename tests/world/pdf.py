"""A plain PDF of any text. It embeds no font, so it is for reading by programs."""

import textwrap

from tests.world.words import is_chinese

LINES_A_PAGE = 50


def _stream(content: str) -> str:
    return f"<< /Length {len(content)} >>\nstream\n{content}\nendstream"


def _hex(text: str) -> str:
    return text.encode("utf-16-be").hex()


def pdf(title: str, text: str) -> bytes:
    chinese = is_chinese(text)
    paragraphs = f"{title}\n\n{text}".splitlines()
    lines = [
        line for paragraph in paragraphs for line in textwrap.wrap(paragraph, 45 if chinese else 90) or [""]
    ]
    codes = {character: f"{n:04x}" for n, character in enumerate(sorted(set("".join(lines))), 1)}
    mapping = "\n".join(f"1 beginbfchar\n<{code}> <{_hex(c)}>\nendbfchar" for c, code in codes.items())
    pages = [lines[first : first + LINES_A_PAGE] for first in range(0, len(lines), LINES_A_PAGE)]
    kids = " ".join(f"{8 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Count {len(pages)} /Kids [{kids}] >>",
        "<< /Type /Font /Subtype /Type0 /BaseFont /Helvetica /Encoding /Identity-H"
        " /DescendantFonts [4 0 R] /ToUnicode 5 0 R >>",
        f"<< /Type /Font /Subtype /CIDFontType2 /BaseFont /Helvetica /DW {1000 if chinese else 500}"
        " /CIDSystemInfo << /Registry (Adobe) /Ordering (Identity) /Supplement 0 >> /FontDescriptor 6 0 R >>",
        _stream(
            "/CIDInit /ProcSet findresource begin 12 dict begin begincmap\n/CMapType 2 def\n"
            f"1 begincodespacerange\n<0000> <ffff>\nendcodespacerange\n{mapping}\n"
            "endcmap CMapName currentdict /CMap defineresource pop end end"
        ),
        "<< /Type /FontDescriptor /FontName /Helvetica /Flags 32 /FontBBox [0 -200 1000 800]"
        " /ItalicAngle 0 /Ascent 800 /Descent -200 /CapHeight 700 /StemV 80 >>",
        f"<< /Title <feff{_hex(title)}> >>",
    ]
    for page in pages:
        shown = "\n".join(f"<{''.join(codes[c] for c in line)}> Tj T*" for line in page)
        objects += [
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources << /Font << /F 3 0 R >> >>"
            f" /Contents {len(objects) + 2} 0 R >>",
            _stream(f"BT /F 10 Tf 14 TL 60 780 Td\n{shown}\nET"),
        ]
    body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    size = len(objects) + 1
    trailer = f"trailer\n<< /Size {size} /Root 1 0 R /Info 7 0 R >>\nstartxref\n{len(body)}\n%%EOF\n"
    return f"{body}xref\n0 {size}\n{table}{trailer}".encode()
