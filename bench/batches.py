"""Times creating, listing, advancing, exporting and deleting batches: python -m bench.batches

No research runs: every row is given the same report, the size of a standard one.
"""

import argparse
import csv
import io
import random
import statistics
import string
import threading
import time
from collections.abc import Callable
from functools import partial

import psutil
import xlsxwriter

from citewell.schemas.jobs import Status
from citewell.schemas.report import Report
from citewell.store import lifecycle
from citewell.store.db import Tx
from citewell_worker.batches import move_on
from tests.batches import stored
from tests.support import Stack, no_search

TEMPLATE = "Pricing of {company} in {country}"
Figures = dict[str, str]


def _report() -> Report:
    """About 1,500 words in 70 claims, each with a quoted passage."""
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 9))) for _ in range(2000)]
    sentences = [" ".join(chance.choices(words, k=21)) + "." for _ in range(70)]
    report = stored.report(" ".join(sentences), sentences[0])
    claim = report.claims[0]
    quoted = [claim.citations[0].model_copy(update={"quote": " ".join(sentences[:3])})]
    report.claims = [claim.model_copy(update={"text": text, "citations": quoted}) for text in sentences]
    return report


def _inputs(size: int) -> dict[str, dict]:
    items = [{"id": f"{n:05}", "company": f"Company {n}", "country": "Chile"} for n in range(size)]
    grid = [list(items[0]), *(list(item.values()) for item in items)]
    text, packed = io.StringIO(), io.BytesIO()
    csv.writer(text).writerows(grid)
    with xlsxwriter.Workbook(packed) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(grid):
            sheet.write_row(number, 0, row)
    upload = {"url": "/v1/batches/upload", "data": {"template": TEMPLATE}}
    return {
        "a JSON list": {"url": "/v1/batches", "json": {"topics": items, "template": TEMPLATE}},
        "CSV": upload | {"files": {"file": ("list.csv", text.getvalue().encode())}},
        "XLSX": upload | {"files": {"file": ("list.xlsx", packed.getvalue())}},
    }


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _median_ms(work: Callable[[], object]) -> str:
    return f"{1000 * statistics.median(_seconds(work) for _ in range(20)):.1f} ms"


def _export(stack: Stack, path: str, format: str) -> str:
    api, done = psutil.Process(stack.api.pid), threading.Event()
    memory, sizes = [api.memory_info().rss], []

    def watch() -> None:
        while not done.wait(0.05):
            memory.append(api.memory_info().rss)

    def download() -> None:
        with stack.http.stream("GET", f"{path}/export?format={format}", timeout=600) as reply:
            sizes.extend(map(len, reply.raise_for_status().iter_bytes()))

    threading.Thread(target=watch, daemon=True).start()
    seconds = _seconds(download)
    done.set()
    return f"{seconds:.2f} s, {sum(sizes) / 1e6:.0f} MB, API +{(max(memory) - memory[0]) / 1e6:.0f} MB"


def _end_one(tx: Tx, stack: Stack, batch_id: str) -> None:
    """What each job's end costs its batch: counting it, and starting the next."""
    job_id = tx.value("SELECT job_id FROM batch_rows WHERE batch_id = %s AND status = 'running'", (batch_id,))
    if job_id:
        lifecycle.end(tx, job_id, Status.COMPLETED)
    move_on(tx, batch_id, job_id, stack.settings)


def measure(stack: Stack, size: int) -> Figures:
    figures: Figures = {}

    def call(method: str, url: str, **arguments: object) -> bytes:
        return stack.http.request(method, url, timeout=600, **arguments).raise_for_status().content

    for name, request in _inputs(size).items():
        figures[f"create from {name}"] = f"{_seconds(partial(call, 'POST', **request)):.2f} s"
    batch_id = stack.http.get("/v1/batches").json()["data"][0]["id"]
    path = f"/v1/batches/{batch_id}"
    figures["one job ends, the next starts"] = _median_ms(
        partial(stack.store.call, _end_one, stack, batch_id)
    )
    figures["get"] = _median_ms(partial(call, "GET", path))
    figures["list batches"] = _median_ms(partial(call, "GET", "/v1/batches"))
    figures["cancel"] = f"{_seconds(partial(call, 'POST', f'{path}/cancel')):.2f} s"
    stack.store.call(stored.finish, batch_id, range(1, size + 1), _report())
    figures["list the last 100 jobs"] = _median_ms(
        partial(call, "GET", f"{path}/jobs?after={max(0, size - 100)}")
    )
    for format in ("csv", "xlsx", "jsonl", "zip"):
        figures[f"export {format}"] = _export(stack, path, format)
    figures["delete"] = f"{_seconds(partial(call, 'DELETE', path)):.2f} s"
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10_000])
    sizes = parser.parse_args().rows
    with Stack(no_search(), workers=0) as stack:
        measured = [measure(stack, size) for size in sizes]
    print("| | " + " | ".join(f"{size:,} rows" for size in sizes) + " |")
    print("|---" * (len(sizes) + 1) + "|")
    for name in measured[0]:
        print(f"| {name} | " + " | ".join(figures[name] for figures in measured) + " |")
    print(
        "\nTargets: times in ms, and the API's memory, do not grow with the rows; times in s grow no faster."
    )


if __name__ == "__main__":
    main()
