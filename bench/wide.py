"""Features at a usual size and at ten times it: `python -m bench.wide [PART ...]`.

The parts are pages, documents, formats, exports, tools and listing. One stack runs against the test world
with no delays, so the times are Citewell's own. A ratio well over 10 means that time grows faster than the
work. Memory is the whole stack's peak, as proportional set size, and includes what earlier rows left behind.
"""

import argparse
import io
import itertools
import random
import string
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import docx
import xlsxwriter

from bench.fleet import megabytes
from citewell.render import markdown
from citewell.schemas.documents import MAX_UPLOAD_FILES
from citewell.schemas.report import Report
from citewell.store.db import Tx, as_json
from tests.dashboard.samples import add_report
from tests.support import Stack
from tests.text.samples import slides
from tests.world import Document, World
from tests.world.pdf import pdf

TOPIC = "How much cargo do the harbours handle, and what do their ferries cost?"
RATIO_ALLOWED = 12
_chance = random.Random(0)
_WORDS = ["".join(_chance.choices(string.ascii_lowercase, k=_chance.randint(3, 9))) for _ in range(20_000)]
_RANKS = list(itertools.accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))
_serial = itertools.count()

Work = Callable[[], object]


class Case(NamedTuple):
    name: str
    usual: int
    prepare: Callable[[int], Work]
    """Takes a size, and returns what is timed."""


def paragraphs(count: int) -> list[str]:
    """Of about 60 words, and never the same twice, so that nothing is served from a cache."""

    def words(number: int) -> str:
        return " ".join(_chance.choices(_WORDS, cum_weights=_RANKS, k=number))

    return [
        f"The harbour of {words(1).title()} handles {_chance.randint(100, 9999)} tonnes of cargo. "
        f"Its {words(22)}. Ferries cost {_chance.randint(2, 90)} crowns for {words(22)}."
        for _ in range(count)
    ]


def _rows(count: int) -> list[list[str]]:
    cells = ([*_chance.choices(_WORDS, k=3), *map(str, _chance.sample(range(9999), 3))] for _ in range(count))
    return [["Harbour", "Line", "Ship", "Tonnes", "Fare", "Berths"], *cells]


def _docx(count: int) -> bytes:
    document, out = docx.Document(), io.BytesIO()
    last = document.add_paragraph()
    for text in paragraphs(count):
        last.insert_paragraph_before(text)
    document.save(out)
    return out.getvalue()


def _xlsx(count: int) -> bytes:
    out = io.BytesIO()
    with xlsxwriter.Workbook(out) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(_rows(count)):
            sheet.write_row(number, 0, row)
    return out.getvalue()


def _html(count: int) -> bytes:
    body = "".join(f"<h2>Part {n}</h2><p>{text}</p>" for n, text in enumerate(paragraphs(count)))
    return f"<html><title>Harbours</title><body><article>{body}</article></body></html>".encode()


def _chinese(count: int) -> bytes:
    characters = [chr(0x4E00 + rank) for rank in range(5000)]
    lines = (
        "".join(_chance.choices(characters, cum_weights=_RANKS[:5000], k=99)) for _ in range(count // 100)
    )
    return "。".join(lines).encode()


FORMATS: dict[str, tuple[str, int, Callable[[int], bytes]]] = {
    "pdf": ("paragraphs", 300, lambda count: pdf("Harbours", "\n\n".join(paragraphs(count)))),
    "docx": ("paragraphs", 300, _docx),
    "xlsx": ("rows", 2000, _xlsx),
    "pptx": ("slides", 40, lambda count: slides(*paragraphs(count))),
    "csv": ("rows", 2000, lambda count: "\n".join(map(",".join, _rows(count))).encode()),
    "html": ("paragraphs", 300, _html),
    "md": ("paragraphs", 300, lambda count: "\n\n".join(paragraphs(count)).encode()),
    "txt": ("Chinese characters", 200_000, _chinese),
}


def _post(stack: Stack, path: str, **arguments: Any) -> Any:
    return stack.http.post(path, **arguments).raise_for_status().json()


def _research(stack: Stack, least_read: float, **options: Any) -> str:
    job = stack.client.wait(stack.client.submit(TOPIC, **options).id)
    read = stack.store.call(
        lambda tx: tx.value("SELECT count(*) FROM sources WHERE job_id = %s AND status = 'read'", (job.id,))
    )
    if job.status != "completed" or read < least_read:
        raise SystemExit(f"The job ended {job.status} with {read} sources read: {job.error}")
    return f"{read} read"


def pages(stack: Stack, world: World) -> Iterator[Case]:
    def prepare(count: int) -> Work:
        # A job takes 200 addresses, and finds the rest by searching.
        urls = [world.url_of(page.id) for page in _chance.sample(world.corpus, count * 4 // 5)]
        return partial(_research, stack, len(urls), urls=urls, max_pages=count, fresh=True)

    yield Case("A job: pages", 25, prepare)


def documents(stack: Stack, world: World) -> Iterator[Case]:
    ids: dict[int, list[str]] = {}

    def upload(count: int) -> Work:
        files = [("file", (f"{next(_serial)}.md", "\n\n".join(paragraphs(10)))) for _ in range(count)]

        def work() -> None:
            groups = (files[first : first + MAX_UPLOAD_FILES] for first in range(0, count, MAX_UPLOAD_FILES))
            replies = [_post(stack, "/v1/documents/bulk", files=group) for group in groups]
            ids[count] = [document["id"] for reply in replies for document in reply["data"]]
            while stack.http.get("/v1/documents?status=pending&limit=1").json()["data"]:
                time.sleep(0.05)

        return work

    yield Case("Upload and read: documents", 100, upload)
    yield Case("A job: documents", 100, lambda count: partial(_research, stack, count, documents=ids[count]))


def formats(stack: Stack, world: World) -> Iterator[Case]:
    stack.client.create_collection("wide")

    def prepare(suffix: str, make: Callable[[int], bytes], count: int) -> Work:
        data = make(count)

        def work() -> str:
            file = {"file": (f"{next(_serial)}.{suffix}", data)}
            document = _post(stack, "/v1/documents?wait=60", files=file, data={"collection": "wide"})
            if document["status"] != "ready":
                raise SystemExit(f"The {suffix} file is {document['status']}: {document['error']}")
            return f"{len(data) / 1e6:.1f} MB"

        return work

    for suffix, (unit, usual, make) in FORMATS.items():
        yield Case(f"Into a collection, {suffix}: {unit}", usual, partial(prepare, suffix, make))


def _add_report(tx: Tx, claims: int) -> str:
    job_id = add_report(tx)
    report = tx.value("SELECT report FROM reports WHERE job_id = %s", (job_id,))
    cited = next(claim for claim in report["claims"] if claim["citations"] and not claim["cells"])
    report["claims"] = [cited | {"text": text[:140]} for text in paragraphs(claims)]
    report["sections"] = [
        {"title": f"Part {first}", "blocks": [{"kind": "paragraph", "claims": list(range(first, first + 5))}]}
        for first in range(0, claims - 4, 5)
    ]
    report["markdown"] = markdown(Report(**report))[0]
    tx.execute("UPDATE reports SET report = %s WHERE job_id = %s", (as_json(report), job_id))
    return job_id


def exports(stack: Stack, world: World) -> Iterator[Case]:
    def prepare(format: Any, claims: int) -> Work:
        job_id = stack.store.call(_add_report, claims)
        return lambda: f"{len(stack.client.export(job_id, format)) / 1e3:.0f} kB"

    for format in ("md", "html", "pdf", "docx"):
        yield Case(f"Export, {format}: claims", 70, partial(prepare, format))


def tools(stack: Stack, world: World) -> Iterator[Case]:
    def use(tool: str, **body: Any) -> None:
        if not (reply := _post(stack, f"/v1/tools/{tool}", json=body | {"fresh": True}))["success"]:
            raise SystemExit(reply["error"])

    def search(count: int, **options: Any) -> Work:
        return partial(use, "search", query="harbour cargo", count=count, **options)

    def fetch(count: int) -> Work:
        return partial(use, "fetch", url=world.add_page(f"long-{count}", _html(count)), max_chars=10**7)

    yield Case("Search tool: results", 1, search)
    yield Case("Search tool with content: results", 1, partial(search, need_content=True))
    yield Case("Fetch tool: paragraphs", 100, fetch)


def _fill(tx: Tx, count: int) -> None:
    """Leaves `count` jobs in all. The oldest is the only one that failed."""
    tx.execute("DELETE FROM jobs")
    tx.execute(
        """INSERT INTO jobs (id, owner, topic, options, status, finished_at)
           SELECT 'job_' || lpad(n::text, 25, '0'), 'admin', 'What became of harbour ' || n || '?', '{}',
                  CASE n WHEN 1 THEN 'failed' ELSE 'completed' END, now()
           FROM generate_series(1, %s) n""",
        (count,),
    )
    tx.execute("ANALYZE jobs")


def listing(stack: Stack, world: World) -> Iterator[Case]:
    def prepare(wanted: dict[str, str], most: int | None, count: int) -> Work:
        stack.store.call(_fill, count)
        return lambda: f"{sum(1 for _ in itertools.islice(stack.client.jobs(**wanted), most))} listed"

    yield Case("List the newest: stored jobs", 1000, partial(prepare, {}, 20))
    yield Case("List by a rare status: stored jobs", 1000, partial(prepare, {"status": "failed"}, None))
    yield Case("List by words: stored jobs", 1000, partial(prepare, {"search": "harbour 7?"}, None))
    yield Case("List all: stored jobs", 1000, partial(prepare, {}, None))


PARTS = {part.__name__: part for part in (pages, documents, formats, exports, tools, listing)}


def measure(stack: Stack, work: Work) -> tuple[float, float, object]:
    """Returns the seconds, the peak in megabytes, and what the work says of itself."""
    done, memory = threading.Event(), [0.0]

    def watch() -> None:
        while not done.wait(0.25):
            memory.append(megabytes(stack))

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    try:
        note = work()
        seconds = time.perf_counter() - started
    finally:
        done.set()
    return seconds, max(*memory, megabytes(stack)), note


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}")
    corpus = [Document(f"harbour-{n}", f"Harbour {n}", "\n\n".join(paragraphs(25))) for n in range(400)]
    with World(corpus) as world, Stack(world.env) as stack:
        print(f"{'':43}{'sizes':>20}{'usual s':>9}{'10x s':>8}{'ratio':>7}{'usual MB':>10}{'10x MB':>8}")
        for case in (case for name in names for case in PARTS[name](stack, world)):
            # The first use pays for imports and for starting processes.
            case.prepare(case.usual)()
            usual, usual_peak, _ = measure(stack, case.prepare(case.usual))
            large, peak, note = measure(stack, case.prepare(10 * case.usual))
            verdict = "STEEP " if large / usual > RATIO_ALLOWED else ""
            print(
                f"{case.name:43}{f'{case.usual:,} / {10 * case.usual:,}':>20}{usual:9.3f}{large:8.3f}"
                f"{large / usual:7.1f}{usual_peak:10.0f}{peak:8.0f}  {verdict}{note or ''}",
                flush=True,
            )


if __name__ == "__main__":
    main()
