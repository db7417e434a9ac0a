"""Lists as people save them give the same topics as a clean one, or a message that names the cause."""

import datetime
import io
import json
import random
import zipfile

import openpyxl
import pytest

from citewell import topics
from citewell.errors import Invalid, TooLarge
from citewell.schemas.batches import Layout
from citewell.schemas.options import JobRequest

A, B, C = TOPICS = ["Café prices in Zürich", "Compare Postgres, MySQL and SQLite", "Heat pump subsidies"]


def read(data, name="list.csv", **layout):
    return topics.from_file(data.encode() if isinstance(data, str) else data, name, Layout(**layout))


def workbook(*, formats=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
        for cell, format in (formats or {}).items():
            sheet[cell].number_format = format
    book.save(file := io.BytesIO())
    return file.getvalue()


def repacked(data, change):
    """The workbook with `change(name, content)` applied to each of its parts."""
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file := io.BytesIO(), "w", 8) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return file.getvalue()


GRID = [["id", "Topic"], *enumerate(TOPICS)]
SAVED = {
    "lines.txt": f"{A}\n\n  {B}\r\n{C}",
    "old-mac.txt": f"{A}\r{B}\r{C}\r",
    "headed.txt": f"Topics:\n{A}\n{B}\n{C}\n",
    "numbered.txt": f"1. {A}\n2. {B}\n3. {C}\n",
    "bullets.txt": f"```\n- {A}\n- {B}\n- {C}\n```\n",
    "coloured.txt": f"\x1b[32m{A}\x1b[0m\n{B}\u200b\n{C}\xa0\n",
    "excel-unicode.txt": f'id\ttopic\r\n1\t{A}\r\n2\t"{B}"\r\n3\t{C}\r\n'.encode("utf-16"),
    "quoted.csv": f'\ufeffid,topic\r\n1,{A}\r\n2, "{B}"\r\n3,{C}\r\n',
    "one-column.csv": f"topic\n{A}\n{B}\n{C}\n",
    "no-header.csv": f'{A}\n"{B}"\n{C}\n',
    "windows.csv": f"Nr;QUESTION \n1;{A}\n2;{B}\n3;{C}\n".encode("cp1252"),
    "declared.csv": f"sep=|\nid|topic\n1|{A}\n2|{B}\n3|{C}\n",
    "titled.csv": f"Topics;;\nMarch, 2026;;\n;;\n;id;topic\n;1;{A}\n;;\n;2;{B}\n;id;topic\n;3;{C}\n;Total;\n",
    "really-tabs.csv": f"id\ttopic\n1\t{A}\n2\t{B}\n3\t{C}\n",
    "strings.json": json.dumps(TOPICS),
    "wrapped.json": json.dumps({"tags": ["x"], "topics": [A, {"Topic": B, "n": [1]}, None, C]}),
    "rows.json": json.dumps(GRID),
    "really-lines.json": "\n\n".join(json.dumps({"question": topic}) for topic in TOPICS),
    "really-json.txt": json.dumps(TOPICS, indent=2),
    "plain.xlsx": workbook(list=GRID),
    "titled.xlsx": workbook(list=[["Our list"], [], *([None, *row] for row in GRID)]),
    "sheets.xlsx": workbook(notes=[["Read me"]], hidden=[["topic"], ["Old"]], list=GRID),
    "really-a-workbook.csv": workbook(list=GRID),
    "understated.xlsx": repacked(workbook(list=GRID), lambda _, part: part.replace(b'"A1:B4"', b'"A1"')),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_list_however_it_is_saved(name):
    assert read(SAVED[name], name).topics == TOPICS


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gbk", "编号,主题\n1,固态电池的最新进展\n2,中国新能源汽车市场"),
        ("gb18030", "编号，问题\n1，固态电池的最新进展\n2，𠮷野家在中国的门店"),
        ("big5", "編號,主題\n1,固態電池的最新進展\n2,台灣半導體產業的現況"),
    ],
)
def test_chinese_encodings(encoding, text):
    assert read(text.encode(encoding)).topics == [line[2:] for line in text.splitlines()[1:]]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("list.txt", ["Paris, France", "Lima, Peru", "Oslo, Norway"]),
        ("list.txt", ['"Dune" and its sequels', '"Solaris"', '5" disks']),
        ("list.csv", ['"Dune" and its sequels', "Heat pump subsidies"]),
        ("list.txt", ["Index", "Join", "Lock", "Plan", "Query", "Row"]),
        ("list.txt", ["[Draft] Heat pumps", "1. FC Köln", "-40 degrees"]),
    ],
)
def test_lines_that_only_look_like_markup_are_topics(name, lines):
    assert read("\n".join(lines), name).topics == lines


def test_a_template_over_columns():
    text = "Report\nCompany Name;country\nAcme, Inc.;Chile\n{country};Peru\n#N/A;Peru\nInitech;\n"
    found = read(text, template="{{x}} {company_name} in {Country}")
    assert found.topics == ["{x} Acme, Inc. in Chile", "{x} {country} in Peru"]
    assert [skipped.row for skipped in found.skipped] == [1, 5, 6]
    assert topics.from_items(["Acme", 3], Layout(template="About {firm}")).topics == ["About Acme", "About 3"]
    assert read("Acme\nInitech", "list.txt", template="About {firm}").topics == [
        "About Acme",
        "About Initech",
    ]
    assert read("a,b\nc,d", header=False, template="{B} {A}").topics == ["b a", "d c"]


def test_cells_are_what_the_person_saw():
    row = ["T", 1, 2024.0, 0.1 + 0.2, 0.25, datetime.date(2026, 3, 1), True, "a_x000D_\nb"]
    found = read(workbook(list=[["topic", *"bcdefgh"], row], formats={"B2": "000000", "E2": "0%"}), "a.xlsx")
    assert found.rows == [["T", "000001", "2024", "0.3", "25%", "2026-03-01", "TRUE", "a\nb"]]
    assert read('[{"topic": "T", "v": 3.10, "w": null}]', "a.json").rows == [["T", "3.10", ""]]
    assert read("topic,n,n,\nT,007,1e3,x").columns == ["topic", "n", "n (2)", "D"]


TWO_SHEETS = workbook(one=GRID, two=[["topic"], ["Other"]])


@pytest.mark.parametrize(
    ("data", "layout", "words"),
    [
        ("a,b\n1,2", {}, 'The columns are "a", "b"'),
        ("topic,Topic\n1,2", {}, "which column"),
        ("kind,text\nQuestion,Why\nIdea,What\nQuestion,How", {}, 'The columns are "kind", "text"'),
        ("a,b\n1,2", {"column": "c"}, 'no column "c"'),
        ("a,b\n1,2", {"template": "{a.__class__}"}, 'no column "a.__class__"'),
        ("a,b\n1,2", {"template": "No braces"}, "names no column"),
        (f"topic,id\n{A},1\n{B},2", {}, "Line 3 has 3 cells"),
        (f'id,topic\n1,"{A}\n2,{C}', {}, "Line 2 opens a quotation mark"),
        (f"Thema\n{A}\n{C}", {}, "may be a header or a topic"),
        ("topic\n\n", {}, "no topics"),
        ("topic\nshort\n" + "x" * 10_001, {}, "line 3 has 10,001 characters"),
        ('{"topic": "a"}\n{"topic": }', {}, "line 2, column 11"),
        ("[" * 100_000, {}, "nested too deeply"),
        ("topic\na".encode("utf-16-le"), {}, "zero byte"),
        (b"\xd0\xcf\x11\xe0 old", {}, "old Office file"),
        (workbook(list=GRID)[:900], {}, "damaged"),
        (TWO_SHEETS, {}, 'which sheet holds the topics (`sheet`): "one", "two"'),
        (TWO_SHEETS, {"sheet": "three"}, 'no sheet "three"'),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_is_unclear_is_refused_with_its_cause(data, layout, words):
    with pytest.raises(Invalid) as refusal:
        read(data, **layout)
    assert words in refusal.value.message


def test_the_options_settle_what_is_unclear():
    assert read(TWO_SHEETS, sheet="TWO").topics == ["Other"]
    assert read(f"Thema\n{A}", header=True).topics == read(f"Thema\n{A}", column="thema").topics == [A]
    assert read(f"Thema\n{A}", header=False).topics == ["Thema", A]


def with_rows(xml):
    return repacked(workbook(list=GRID), lambda _, part: part.replace(b"</sheetData>", xml + b"</sheetData>"))


def test_limits():
    assert len(read("topic\n" + "a\n" * 10_000).topics) == 10_000
    far_right = b"".join(b'<row r="%d"><c r="XFD%d"/></row>' % (n, n) for n in range(5, 400))
    for data, words in [
        ("topic\n" + "a\n" * 10_001, "10,000 topics"),
        ("topic" + ",a" * 200 + "\nb", "200 columns"),
        (b"a" * (32 * 1024 * 1024 + 1), "32 MB"),
        (with_rows(b"<row/>" * 2_000_000), "unpacks to 11 MB"),
        (with_rows(b'<row r="999999999999"/>'), "cells"),
        (with_rows(far_right), "cells"),
    ]:
        with pytest.raises(TooLarge, match=words):
            read(data)


def test_a_workbook_cannot_define_entities():
    def change(name, part):
        return b'<!DOCTYPE a [<!ENTITY e "x">]>' + part if "sheet1" in name else part

    with pytest.raises(Invalid, match="damaged"):
        read(repacked(workbook(list=GRID), change))


def mutated(chance, data):
    bits = [
        *(bytes([byte]) for byte in b'",;\t\n\r{}[]:\\<>0-\0\xff'),
        b"topic",
        b"\\ud800",
        b"1e999",
        b"9" * 5000,
    ]
    for _ in range(chance.randint(1, 4)):
        at, span = chance.randint(0, len(data)), chance.choice([0, 1, 1, 8, 60])
        data = (
            data[:at]
            + chance.choice([b"", chance.choice(bits), data[at : at + span] * 3])
            + data[at + span :]
        )
    return data


@pytest.mark.filterwarnings("ignore:::openpyxl.reader.workbook")
@pytest.mark.parametrize("name", SAVED)
def test_a_damaged_list_gives_usable_topics_or_a_refusal(name, rounds=60):
    chance = random.Random(name)
    clean = SAVED[name].encode() if isinstance(SAVED[name], str) else SAVED[name]
    layouts = [{}, {}, {"column": "topic"}, {"template": "{id} {topic}"}, {"header": False}, {"header": True}]
    for _ in range(rounds):
        if clean.startswith(b"PK"):
            data = repacked(clean, lambda _, part: mutated(chance, part) if chance.random() < 0.1 else part)
        else:
            data = mutated(chance, clean)
        try:
            found = read(data, name, **chance.choice(layouts))
        except (Invalid, TooLarge):
            continue
        assert [JobRequest(topic=topic).topic for topic in found.topics] == found.topics
        assert [len(row) for row in found.rows] == [len(set(found.columns))] * len(found.topics)
        json.dumps([found.columns, found.rows], ensure_ascii=False).encode()
