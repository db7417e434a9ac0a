import csv
import io
import json
import zipfile

import openpyxl
import pytest

from tests.batches import stored
from tests.batches.helpers import TOPICS
from tests.research.jobs import answering, judge_passing
from tests.world import QUESTIONS


@pytest.fixture
def make(api, stack):
    def make(items, results, **options):
        with stack.store.transaction() as tx:
            batch_id = stored.paused(tx, api.owner, items, **options)
            for position, result in results.items():
                stored.finish(tx, batch_id, [position], result)
        return f"/v1/batches/{batch_id}"

    return make


def export(api, path, format):
    reply = api.get(f"{path}/export", params={"format": format})
    assert reply.status_code == 200, reply.text
    return reply.content


def from_csv(data):
    csv.field_size_limit(2**30)
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def table(api, path, format):
    data = export(api, path, format)
    if format == "csv":
        return from_csv(data)
    header, *rows = openpyxl.load_workbook(io.BytesIO(data)).active.rows
    assert {cell.data_type for row in (header, *rows) for cell in row if cell.value is not None} == {"s"}
    return [{name.value: cell.value or "" for name, cell in zip(header, row, strict=True)} for row in rows]


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_a_table_has_the_inputs_columns_and_order(api, make, format):
    items = [{"zone": f"{n:03}", "status": "lead", "firm": f"公司 {n}"} for n in range(1, 121)]
    path = make(items, {120: stored.report(), 2: "Nothing was found."}, template="About {firm}")
    rows = table(api, path, format)
    assert list(rows[0])[:6] == ["zone", "status", "firm", "topic", "status (2)", "error"]
    assert [{name: row[name] for name in items[0]} for row in rows] == items
    assert [(row["status (2)"], row["error"], row["answer"]) for row in (rows[0], rows[1], rows[-1])] == [
        ("queued", "", ""),
        ("failed", "Nothing was found.", ""),
        ("completed", "", "It is so."),
    ]
    assert (rows[-1]["topic"], rows[-1]["report"]) == ("About 公司 120", "# Report")


def test_cells_stay_text(api, make):
    cells = ["=1+1", "+A1", "-A1", "@SUM(A1)", "{=A1}", "<r><t>x</t></r>", "<r>&</r>", "-5", 'a "b";=1']
    path = make([{"topic": cell, "=name": "https://example.com"} for cell in cells], {})
    assert [row["topic"] for row in table(api, path, "xlsx")] == cells
    rows = table(api, path, "csv")
    assert [row["topic"] for row in rows] == [f"'{cell}" for cell in cells[:4]] + cells[4:]
    assert list(rows[0])[1] == "'=name"


@pytest.mark.parametrize("format", ["csv", "xlsx"])
def test_a_cell_too_long_for_excel_goes_on_in_the_next_column(api, make, format):
    text = "a" + "😀" * 20_000 + "z" * 30_000
    long, short = table(api, make(["a", "b"], {1: stored.report(text), 2: stored.report()}), format)
    names = ["report", "report (continued)", "report (continued) (2)"]
    assert "".join(long[name] for name in names) == text
    assert max(len(cell.encode("utf-16-le")) // 2 for cell in long.values()) <= 32_767
    assert [short[name] for name in names] == ["# Report", "", ""]


def test_a_schema_gives_a_column_for_each_field_and_its_sources(api, make):
    seat = {"type": "object", "properties": {"city": {"type": "string"}}}
    fields = {"price_each": {"type": "number"}, "price": {"type": "array"}, "seat": seat, "open": {}}
    data = {"price_each": 9.5, "price": ["a", "b"], "seat": {"city": "Oslo"}, "open": None}
    cited = {"/price_each": [3], "/price/0": [1], "/price/1": [2], "/seat/city": [2]}
    path = make(
        ["a"], {1: stored.report(data=data, data_citations=cited)}, output_schema={"properties": fields}
    )
    (row,) = table(api, path, "xlsx")
    assert list(row.items())[3:11] == [
        ("price_each", "9.5"),
        ("price_each sources", "https://example.com/3"),
        ("price", "a; b"),
        ("price sources", "https://example.com/1\nhttps://example.com/2"),
        ("seat.city", "Oslo"),
        ("seat.city sources", "https://example.com/2"),
        ("open", ""),
        ("open sources", ""),
    ]


def test_a_zip_has_a_safe_file_for_each_report_and_a_summary(api, make):
    items = ["../../" + "长" * 2000, "same", "same", "bad", "later"]
    results = {1: stored.report("one"), 2: stored.report("two"), 3: stored.report("three"), 4: "Nothing."}
    path = make(items, results)
    archive = zipfile.ZipFile(io.BytesIO(export(api, path, "zip")))
    summary = json.loads(archive.read("summary.json"))
    names = [entry["file"] for entry in summary["successes"]]
    assert [archive.read(name) for name in names] == [b"one", b"two", b"three"]
    assert all(name.count("/") == 1 and ".." not in name and len(name.encode()) < 255 for name in names)
    assert [(entry["topic"], entry["error"]["message"]) for entry in summary["errors"]] == [
        ("bad", "Nothing.")
    ]
    assert [entry["position"] for entry in summary["unfinished"]] == [5]
    assert [row["file"] for row in from_csv(archive.read("summary.csv"))] == [*names, "", ""]

    lines = [json.loads(line) for line in export(api, path, "jsonl").splitlines()]
    assert [line["input"]["topic"] for line in lines] == items
    assert [line["report"] and line["report"]["markdown"] for line in lines] == [
        "one",
        "two",
        "three",
        None,
        None,
    ]


def test_a_sections_batch_exports_its_research(api, world):
    path = api.start(TOPICS[:1], format="sections")
    assert api.settled(path)["counts"]["completed"] == 1
    research = api.ok("GET", f"/v1/jobs/{api.listed(f'{path}/jobs')[0]['id']}/report")
    assert json.loads(export(api, path, "jsonl"))["research"] == research
    archive = zipfile.ZipFile(io.BytesIO(export(api, path, "zip")))
    assert json.loads(archive.read(archive.namelist()[0])) == research
    (row,) = table(api, path, "csv")
    assert row["sections"] == research["sections"][0]["title"]
    assert world.url_of(QUESTIONS["fact"].gold_doc_ids[0]) in row["sources"].splitlines()


def test_a_researched_field_reaches_its_column(api, world):
    schema = {"type": "object", "properties": {"megawatts": {"type": "number"}}}
    with answering(world, verify=judge_passing("megawatts", "Reportedly")):
        path = api.start(TOPICS[:1], output_schema=schema)
        api.settled(path)
    report = api.ok("GET", f"/v1/jobs/{api.listed(f'{path}/jobs')[0]['id']}/report")
    (row,) = table(api, path, "xlsx")
    assert float(row["megawatts"]) == report["data"]["megawatts"]
    assert row["megawatts sources"] in [source["url"] for source in report["sources"]]
