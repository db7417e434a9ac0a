import gzip
import random
import struct
from datetime import date

import pytest

from citewell_worker.text import document as limits
from citewell_worker.text.document import Unreadable, page_number
from citewell_worker.text.extract import extract
from tests.text import samples

TABLE = "| 名称 | 价格 |\n|---|---|\n| 苹果手机 | 5999 |\n| 华为电脑 | 7200 |"
CSV = "名称,价格\n苹果手机,5999\n华为电脑,7200\n"


@pytest.mark.parametrize(
    "data",
    [
        *(CSV.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "gbk")),
        *(CSV.replace(",", separator).encode() for separator in (";", "\t", "|", ", ")),
        CSV.replace("\n", "\r\n\r\n").encode(),
        CSV.replace("\n", ",,\n,,,\n").encode(),
        ("sep=;\n" + CSV.replace(",", ";")).encode(),
        gzip.compress(CSV.encode()),
    ],
    ids=range(12),
)
def test_a_table_reads_the_same_however_it_was_saved(data):
    assert extract(data, name="Prices.CSV").text == TABLE


def test_a_title_above_the_header_is_not_the_header():
    assert extract(f"价目表,\n\n{CSV}".encode(), name="a.csv").text == f"价目表\n\n{TABLE}"
    sheet = samples.workbook([["价目表"], [], *(line.split(",") for line in CSV.split())])
    assert extract(sheet, name="a.xlsx").text.endswith(f"价目表\n\n{TABLE}")


@pytest.mark.parametrize(
    ("top", "start"),
    [
        (
            "Account,1234\nAs of,May\nPort,Q1,Q2,Q3,Q4",
            "Account 1234\n\nAs of May\n\n| Port | Q1 | Q2 | Q3 | Q4 |",
        ),
        ("Details,Values,,\nPort,Q1,Q2,Q3", "Details Values\n\n| Port | Q1 | Q2 | Q3 |"),
        (",2023,,2024,\nPort,H1,H2,H1,H2", "| Port | 2023 H1 | 2023 H2 | 2024 H1 | 2024 H2 |"),
        ("Port,2023,,2024,\n,H1,H2,H1,H2", "| Port | 2023 H1 | 2023 H2 | 2024 H1 | 2024 H2 |"),
        (",a,b,c\nAden,none,none,none", "|  | a | b | c |"),
        ("Port,,b,c\nAden,1,2,3", "| Port |  | b | c |"),
    ],
)
def test_the_header_is_the_row_or_two_that_name_the_columns(top, start):
    row = "Oban" + ",7" * top.split("\n")[-1].count(",")
    assert extract(f"{top}\n{row}\n".encode(), name="a.csv").text.startswith(f"{start}\n|---")


def test_decimal_commas_and_quoted_cells_stay_as_typed():
    text = extract(b'item;price\n"a|b\nc";1,5\nd;2,25\n', name="a.csv").text
    assert text.split("\n")[2:] == ["| a\\|b c | 1,5 |", "| d | 2,25 |"]


def test_office_files_are_read_by_what_they_are():
    word = extract(
        samples.word("年报", "Set max_size to [5] * 2.", [["a", "b"], ["1", "2"]]), name="download"
    )
    assert (word.kind, word.title) == ("docx", "年报")
    assert "Set max_size to [5] * 2." in word.text
    assert "| 1 | 2 |" in word.text
    deck = extract(samples.slides("Revenue doubled"), name="deck.pdf")
    assert (deck.kind, deck.text) == ("pptx", "Revenue doubled")


SAVED = {
    "report": "The ferry carried 312 passengers. 渡轮很准时。\n\n"
    "| Plan | Price |\n| --- | --- |\n| Basic | 10 |",
    "prices": "价目表\n\n| Name | Price | Share | Since |\n|---|---|---|---|\n"
    "| 苹果 | 5999.5 | 25% | 2024-03-04 |",
    "deck": "Revenue doubled\n\n收入翻了一番",
}


@pytest.mark.parametrize(
    "name",
    [
        "report.doc",
        "report.odt",
        "report.rtf",
        "report.epub",
        "prices.xls",
        "prices.ods",
        "deck.ppt",
        "deck.odp",
    ],
)
def test_older_and_open_formats_are_read(name):
    stem, kind = name.split(".")
    read = extract(samples.saved(name), name="download")
    assert read.kind == kind
    assert read.text.endswith(SAVED[stem])


def test_markdown_loses_link_markup_but_code_does_not():
    source = (
        "---\ntitle: Guide\ndate: 2025-03-04\n---\n[![badge](b.svg)](ci.html) "
        "See [the `run` docs](../a_(b).html#top) and [more][1].<!-- hidden -->\r\n\r\n"
        "`a[0](x)`\n\n```\nf[1](y)\n```\n\n[1]: https://example.org/more\n"
    )
    read = extract(source.encode(), name="https://example.com/docs/guide.md")
    assert read.text.endswith("See the `run` docs and more.\n\n`a[0](x)`\n\n```\nf[1](y)\n```")
    assert "b.svg" not in read.text
    assert (read.title, read.published_at) == ("Guide", date(2025, 3, 4))
    assert {url for _, url in read.links} >= {"https://example.com/a_(b).html", "https://example.org/more"}


def test_plain_text_keeps_brackets_and_loses_colour_codes():
    assert extract(b"\x1b[32mSmith[1](2020)\x1b[0m f[i](x)", name="a.log").text == "Smith[1](2020) f[i](x)"


def test_source_code_is_fenced_as_it_is():
    code = '# comment\ndef f():\n    return "```<html>"'
    read = extract(code.encode(), name="src/tool.py")
    assert (read.title, read.kind, read.text) == ("tool.py", "code", f"````python\n{code}\n````")


@pytest.mark.parametrize("name", ["a.txt", "a.html", "a.csv", "a.py"])
def test_nul_bytes_and_lone_surrogates_are_dropped(name):
    read = extract(b"<p>Plain words\x00 stay &#0; &#xD800; here \xed\xa0\x80.</p>", name=name)
    assert "Plain words stay" in read.text
    assert b"\x00" not in read.text.encode()


SENTENCE = "The internationally distributed committee reviewed every outstanding recommendation carefully."
REPORT = f"""#set page(width: 11cm, height: 13cm, numbering: "1", header: [Acme confidential])
#set par(justify: true)
= Annual report
{" ".join([SENTENCE] * 4)}

A second paragraph, of $10^6$ words.
#pagebreak()
#table(columns: (1fr, 1fr, 1fr), [Plan], [Price], [Seats], [Basic plan], [10], [3], [Pro], [20], [9])
```
def f(x):
    return x
```
#pagebreak()
The last page has
two sentences. This is the other.

It also has a short end.
"""


def test_a_pdf_keeps_paragraphs_tables_code_and_pages():
    read = extract(samples.pdf(REPORT), name="https://example.com/download?id=7", content_type="text/html")
    assert (read.kind, read.title) == ("pdf", "Annual report")
    assert f"\n\n{' '.join([SENTENCE] * 4)}\n\nA second paragraph" in read.text
    assert "of 10^6 words.\n\n| Plan | Price | Seats |" in read.text
    assert "| Basic plan | 10 | 3 |" in read.text
    assert "```\ndef f(x):\n    return x\n```" in read.text
    assert read.text.count("Acme confidential") == 1
    places = [read.text.index(words) for words in ("A second", "| Plan", "The last page")]
    assert [page_number(read.page_starts, place) for place in places] == [1, 2, 3]


@pytest.mark.parametrize("seed", range(5))
def test_every_word_of_a_pdf_is_on_its_page(seed):
    chance = random.Random(seed)
    pages = [[f"p{page}w{n}" for n in range(chance.choice([0, 3, 150]))] for page in range(1, 7)]
    read = extract(samples.pdf("Start\n\n" + "\n#pagebreak()\n".join(map(" ".join, pages))), name="a.pdf")
    assert len(read.page_starts) == len(pages)
    for number, words in enumerate(pages, 1):
        assert all(page_number(read.page_starts, read.text.index(word)) == number for word in words)


def claims_to_be_huge():
    data = bytearray(samples.word("a", "b"))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, limits.MAX_UNPACKED_BYTES + 1)
    return bytes(data)


UNREADABLE = {
    "scan.pdf": ("scanned", lambda: samples.blank_pdf(2, pictures=True)),
    "locked.pdf": ("encrypted", samples.locked_pdf),
    "locked.xlsx": ("encrypted", lambda: samples.saved("locked-prices.xlsx")),
    "cut.doc": ("broken", lambda: samples.saved("report.doc")[:3000]),
    "cut.pdf": ("broken", lambda: samples.pdf("Hello")[:300]),
    "not-a.pdf": ("broken", lambda: b"Error 500"),
    "blank.pdf": ("empty", lambda: samples.blank_pdf(1)),
    "long.pdf": ("too_large", lambda: samples.blank_pdf(limits.MAX_PDF_PAGES + 1)),
    "cut.docx": ("broken", lambda: samples.word("a", "b")[:2000]),
    "swelling.docx": ("too_large", claims_to_be_huge),
    "swelling.txt.gz": ("too_large", lambda: gzip.compress(b"a" * 10**6) * 5000),
    "long.txt": ("too_large", lambda: b"a" * (limits.MAX_CHARS + 1)),
    "deep.html": ("too_large", lambda: b"<html>" + b"<div>" * 50_000),
    "files.zip": ("unsupported", lambda: samples.archive({"a.txt": "a"})),
    "photo.png": ("unsupported", lambda: b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(3000)),
    "nothing.txt": ("empty", lambda: b" \n"),
    "shell.html": ("empty", lambda: b"<html><script>start()</script></html>"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_file_says_why(name):
    code, make = UNREADABLE[name]
    with pytest.raises(Unreadable) as raised:
        extract(make(), name=name)
    assert raised.value.code == code
