"""The steps behind documents and collections: reading an upload, and searching on request."""

import asyncio
from collections.abc import Sequence
from typing import Any

from citewell.errors import CitewellError
from citewell.schemas.documents import Match
from citewell.store import collections, documents, pages, retention, steps
from citewell.store.db import Row, Tx
from citewell.store.pages import StoredPage
from citewell_worker import knowledge
from citewell_worker.engine.contract import Attempt, Kind, Outcome, Step
from citewell_worker.parsing import Parser
from citewell_worker.text.document import Unreadable, page_number
from citewell_worker.text.passages import Passage, split
from citewell_worker.text.ranking import Index
from citewell_worker.text.terms import terms

# A step whose document has since been deleted or replaced finds no row, and does nothing.
_STILL_WANTED = "id = %(document_id)s AND sha256 = %(sha256)s AND status = 'pending'"


def _slots() -> dict[int, asyncio.Semaphore]:
    """Files are loaded only when a reader is nearly free, so that waiting uploads hold no memory.

    Collections get fewer slots than there are readers, so that filling one holds up no job.
    """
    return {steps.INTERACTIVE: asyncio.Semaphore(4), steps.BATCH: asyncio.Semaphore(2)}


async def ingest(attempt: Attempt) -> Outcome:
    step = attempt.step
    async with attempt.shared(_slots)[step.priority]:
        upload = await attempt.store.run(_upload, step)
        if upload is None:
            return lambda tx: None
        name = upload["name"]
        try:
            # The prefix keeps a file that is named like a URL from being read as a web page.
            read = await attempt.shared(Parser).read(
                upload["data"], name=f"./{name}", content_type=upload["content_type"]
            )
        except Unreadable as unreadable:
            error = CitewellError(unreadable.message, code=unreadable.code)
            return lambda tx: _fail(tx, step, error)
        chunks = []
        if collection_id := upload["collection_id"]:
            chunks = await asyncio.to_thread(
                knowledge.chunks, collection_id, f"{name} {read.title}", read.text
            )
    page = StoredPage(
        f"document:{name}", read.title, read.text, read.published_at, read.links, read.page_starts
    )
    missing = _partly_scanned(read.picture_pages) if read.picture_pages else None
    return lambda tx: _settle(tx, step, page=page, kind=read.kind, chunks=chunks, error=missing)


def _partly_scanned(numbers: list[int]) -> dict[str, Any]:
    listed = ", ".join(map(str, numbers[:10])) + (f" and {len(numbers) - 10:,} more" if numbers[10:] else "")
    which = f"Pages {listed} are pictures and were" if numbers[1:] else f"Page {listed} is a picture and was"
    message = f"{which} not read. To read text in pictures, run OCR on the PDF."
    return CitewellError(message, code="partly_scanned").as_json()


async def search(attempt: Attempt) -> Outcome:
    step = attempt.step

    def find(tx: Tx) -> list[Match]:
        query, names = step.input["query"], [step.input["collection"]]
        best = knowledge.best_chunks(tx, step.owner, names, query, step.input["limit"])
        # One page at a time, as each may be a whole book.
        return [_match(pages.load(tx, [page_id])[0], chunk, query) for page_id, chunk in best.items()]

    matches = await attempt.store.run(find)
    return lambda tx: {"data": [match.model_dump() for match in matches]}


def _match(page: StoredPage, chunk: int, query: str) -> Match:
    """Picks the best passage in and around the best chunk, whose own ends may cut a sentence."""
    spans = list(knowledge.stretches(page.text))[max(chunk - 1, 0) : chunk + 2]
    offset = spans[0][0]
    text = page.text[offset : spans[-1][1]]
    passages = split(text) or [Passage(0, 0)]
    scores = Index([terms(f"{one.heading}\n{text[one.start : one.end]}") for one in passages]).scores(
        terms(query)
    )
    best = passages[scores.index(max(scores))]
    return Match(
        name=page.url.removeprefix("document:"),
        title=page.title,
        page_id=page.id,
        start=offset + best.start,
        end=offset + best.end,
        text=text[best.start : best.end],
        pdf_page=page_number(page.page_starts, offset + best.start),
    )


def _upload(tx: Tx, step: Step) -> Row | None:
    return tx.connection.execute(
        f"""SELECT name, collection_id, content_type, data FROM documents JOIN uploads ON document_id = id
            WHERE {_STILL_WANTED}""",
        step.input,
        binary=True,
    ).fetchone()


def _fail(tx: Tx, step: Step, error: CitewellError) -> None:
    _settle(tx, step, error=error.as_json())


def _settle(
    tx: Tx,
    step: Step,
    *,
    page: StoredPage | None = None,
    kind: str | None = None,
    chunks: Sequence[knowledge.Chunk] = (),
    error: dict[str, Any] | None = None,
) -> None:
    """Ends a document's reading, with a page, an error or both, and lets go of the text that it replaces."""
    old = tx.first(f"SELECT id, number, page_id FROM documents WHERE {_STILL_WANTED} FOR UPDATE", step.input)
    if old is None:
        return
    if page:
        pages.add(tx, page, owner=step.owner)
    tx.execute(
        """WITH read AS (DELETE FROM uploads WHERE document_id = %s)
           UPDATE documents
           SET status = %s, error = %s, page_id = %s, title = %s, kind = %s, chunks = %s, terms = %s
           WHERE id = %s""",
        (
            *(old["id"], "ready" if page else "failed", error, page and page.id, page and page.title, kind),
            *(len(chunks), sum(chunk.length for chunk in chunks), old["id"]),
        ),
    )
    if old["page_id"]:
        tx.execute("DELETE FROM chunks WHERE document = %s", (old["number"],))
        retention.drop_orphans(tx, [old["page_id"]])
    if chunks:
        knowledge.index(tx, old["number"], chunks)


KINDS = [
    # The deadline includes the wait for a reader; the reading itself has a far shorter limit.
    Kind(documents.INGEST, ingest, give_up=_fail, deadline_seconds=1800),
    Kind(collections.SEARCH, search),
]
