import io
import re

import docx
import lxml.html
import pypdfium2
import pytest
import typst

from citewell.errors import Conflict
from citewell_api.exports import export, file_name, pdf
from tests.dashboard.samples import MARKUP, PASSAGES, sample


def text_of(data, format):
    if format == "pdf":
        return "".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(data))
    if format == "docx":
        return "".join(docx.Document(io.BytesIO(data)).element.xpath("//w:t/text()"))
    return lxml.html.fromstring(data.decode()).body.text_content()


def squeezed(text):
    return re.sub(r"[\s\u200b]", "", text)


@pytest.mark.parametrize("format", ["html", "pdf", "docx"])
def test_every_part_arrives_as_the_text_it_was(format):
    report, _ = sample(f" {MARKUP}")
    text = squeezed(text_of(export(report, format)[0], format))
    sentences = [claim.text.replace("`", "") for claim in report.claims if not claim.cells]
    cells = [cell for claim in report.claims for cell in claim.cells or []]
    titles = [report.title, report.sections[1].title, *(source.title for source in report.sources)]
    for wanted in [*sentences, *cells, *titles, *report.gaps, "价格", "(inference)[1][2]", "[3, p. 3]"]:
        assert squeezed(wanted) in text
    assert "Childrenridefree" not in text


@pytest.mark.parametrize("format", ["html", "pdf", "docx"])
def test_control_characters_and_ragged_rows_do_not_stop_an_export(format):
    report, _ = sample("\x00\x0b\x1b\ufffe end")
    report.title = "long " * 500
    report.claims[2].cells = ["one", "two", "three"]
    report.sections[1].blocks[0].header = []
    assert "onetwothree" in squeezed(text_of(export(report, format)[0], format))


def test_html_runs_nothing_and_each_citation_leads_to_its_passage():
    report, _ = sample(MARKUP)
    page = lxml.html.fromstring(export(report, "html")[0].decode())
    assert not page.xpath("//script | //img")
    assert all(address.startswith(("#", "https://")) for address in page.xpath("//a/@href"))
    for link in page.xpath("//sup/a"):
        assert page.get_element_by_id(link.get("href")[1:]).text == PASSAGES[int(link.text[1]) - 1]


def test_docx_has_a_real_table_and_links_only_to_the_web():
    document = docx.Document(io.BytesIO(export(sample()[0], "docx")[0]))
    assert [[cell.text for cell in row.cells] for row in document.tables[0].rows] == [
        ["Ticket", "价格"],
        ["Single", "14 crowns[2]"],
        ["年票", "640 克朗[2]"],
    ]
    assert {link.target_ref for link in document.part.rels.values() if link.is_external} == {
        "https://harbour.example/history",
        "https://fares.example/prices?a=1&b=2",
    }


def test_a_pdf_is_refused_rather_than_drawn_as_boxes():
    latin_only = typst.Fonts(include_system_fonts=False)
    report, _ = sample()
    with pytest.raises(Conflict, match=r"no font for “[一-鿿]”.*fonts-noto-cjk"):
        pdf.write(report, latin_only)
    english = report.model_copy(
        update={"title": "Café 🚢", "sections": report.sections[:1], "sources": report.sources[:2]}
    )
    english.claims = report.claims[:2]
    assert "Café" in text_of(pdf.write(english, latin_only), "pdf")


def test_markdown_is_the_reports_own():
    report, _ = sample()
    assert export(report, "md") == (report.markdown.encode(), "text/markdown; charset=utf-8")


@pytest.mark.parametrize(
    ("topic", "name"),
    [
        ("What does it cost?", "what-does-it-cost"),
        ("../../etc/passwd\r\n", "etc-passwd"),
        ("=SUM(A1) <b>", "sum-a1-b"),
        ("青岚渡轮：票价？", "青岚渡轮-票价"),
        ("???", "report"),
        ("𠮷" * 2000, "𠮷" * 48),
    ],
)
def test_file_names_are_short_safe_and_distinct(topic, name):
    assert file_name(topic, "job_0123456789abcdef") == f"{name}-6789abcdef"
