"""A whole batch as one file. It is built on disk, so memory does not grow with the batch."""

import asyncio
import shutil
import tempfile
import time
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import orjson

from citewell.schemas.batches import Batch, ExportFormat
from citewell.store.db import Store
from citewell_api.batches import spreadsheets
from citewell_api.batches.rows import Result, Sheet, report_file, results

MEDIA_TYPES: dict[str, str] = {
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "csv": "text/csv; charset=utf-8",
    "jsonl": "application/x-ndjson",
    "zip": "application/zip",
}

# Long exports must not take the threads that other requests need.
_threads = ThreadPoolExecutor(2, thread_name_prefix="export")


async def write(store: Store, owner: str, batch: Batch, format: ExportFormat) -> IO[bytes]:
    """The caller closes the file, which removes it."""
    return await asyncio.wrap_future(_threads.submit(_write, store, owner, batch, format))


def _write(store: Store, owner: str, batch: Batch, format: ExportFormat) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    found = results(store, owner, batch)
    if format == "jsonl":
        file.writelines(_line(batch, result) for result in found)
    elif format == "zip":
        _zip(file, batch, Sheet(store, owner, batch, reports=False), found)
    else:
        sheet = Sheet(store, owner, batch)
        table = spreadsheets.write_xlsx if format == "xlsx" else spreadsheets.write_csv
        table(file, sheet.columns, map(sheet.cells, found))
    return file


def _line(batch: Batch, result: Result) -> bytes:
    line = {
        "position": result.position,
        "topic": result.topic,
        "input": dict(zip(batch.columns, result.cells, strict=True)),
        "job_id": result.job_id,
        "status": result.status,
        "error": result.error,
        "usage": result.usage,
        "research" if batch.format == "sections" else "report": result.body and orjson.loads(result.body),
    }
    return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


def _member(name: str) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name, time.localtime()[:6])
    member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    return member


def _zip(file: IO[bytes], batch: Batch, sheet: Sheet, found: Iterator[Result]) -> None:
    summary: dict[str, list[dict[str, object]]] = {"successes": [], "errors": [], "unfinished": []}

    def rows() -> Iterator[list[str]]:
        for result in found:
            name = None
            if result.body:
                name = f"reports/{report_file(result.position, result.topic, result.job_id, batch.format)}"
                text = result.body if batch.format == "sections" else orjson.loads(result.body)["markdown"]
                archive.writestr(_member(name), text)
            group = {"completed": "successes", "queued": "unfinished", "running": "unfinished"}
            summary[group.get(result.status, "errors")].append(
                {
                    field: getattr(result, field)
                    for field in ("position", "topic", "job_id", "status", "error")
                }
                | {"file": name}
            )
            yield [*sheet.cells(result), name or ""]

    with zipfile.ZipFile(file, "w") as archive, tempfile.TemporaryFile() as table:
        spreadsheets.write_csv(table, sheet.columns, rows())
        table.seek(0)
        with archive.open(_member("summary.csv"), "w") as member:
            shutil.copyfileobj(table, member)
        whole = {"batch": batch.model_dump(mode="json")} | summary
        archive.writestr(_member("summary.json"), orjson.dumps(whole, option=orjson.OPT_INDENT_2))
