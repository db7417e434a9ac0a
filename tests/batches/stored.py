"""Batches with results of our own making, written straight into the store."""

from citewell import topics
from citewell.schemas.batches import BatchOptions
from citewell.schemas.report import Report
from citewell.store import batch_control, batches
from citewell.store.db import as_json


def report(markdown="# Report", answer="It is so.", data=None, data_citations=None):
    """`data_citations` maps each pointer to the numbers of its sources."""

    def cite(n):
        return {"source": n, "page_id": "page_1", "start": 0, "end": 2, "quote": "It"}

    return Report(
        title="Report",
        mode="written",
        language="en",
        markdown=markdown,
        sections=[{"title": "", "blocks": [{"kind": "paragraph", "claims": [0]}]}],
        claims=[{"section": "", "text": answer, "kind": "supported", "citations": [cite(1)]}],
        removed=[],
        sources=[
            {"n": n, "url": f"https://example.com/{n}", "title": "", "site": "", "published_at": None}
            for n in (1, 2, 3)
        ],
        gaps=[],
        counts={"supported": 1, "inference": 0, "removed": 0},
        data=data,
        data_citations={at: list(map(cite, cited)) for at, cited in (data_citations or {}).items()},
    )


def paused(tx, owner, items, **options):
    request = BatchOptions(**options)
    made = batches.create(tx, owner, request, topics.from_items(items, request))
    return batch_control.pause(tx, owner, made.id).id


def finish(tx, batch_id, positions, result):
    """`result` is a report, or the message of a failure."""
    ids = tx.value(
        "SELECT ARRAY(SELECT job_id FROM batch_rows WHERE batch_id = %s AND position = ANY(%s))",
        (batch_id, list(positions)),
    )
    error = {"code": "no_evidence", "message": result} if isinstance(result, str) else None
    tx.execute(
        "UPDATE jobs SET status = %s, error = %s, finished_at = now() WHERE id = ANY(%s)",
        ("failed" if error else "completed", as_json(error), ids),
    )
    if not error:
        tx.execute("INSERT INTO reports SELECT unnest(%s::text[]), %s::json", (ids, result.model_dump_json()))
