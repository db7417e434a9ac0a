"""What a job found and wrote, as its owner sees it."""

from citewell.errors import Conflict, NotFound
from citewell.schemas.common import Listing
from citewell.schemas.jobs import Finding, Page, Source, Status
from citewell.schemas.report import Query, Report, Research, ResearchedSection, Result, SearchResponse
from citewell.store.db import Row, Tx
from citewell.store.jobs import owned
from citewell.store.paging import part


def sources(tx: Tx, owner: str, job_id: str, after: int = 0, limit: int = 100) -> Listing[Source]:
    owned(tx, owner, job_id)
    rows = tx.all(
        "SELECT * FROM sources WHERE job_id = %s AND id > %s ORDER BY id LIMIT %s", (job_id, after, limit + 1)
    )
    return part([Source.model_validate(row) for row in rows], limit)


def findings(tx: Tx, owner: str, job_id: str, after: int = 0, limit: int = 100) -> Listing[Finding]:
    owned(tx, owner, job_id)
    rows = tx.all(
        """SELECT findings.*, url, title, substr(text, start + 1, "end" - start) AS text
           FROM findings JOIN pages ON pages.id = page_id
           WHERE job_id = %s AND findings.id > %s ORDER BY findings.id LIMIT %s""",
        (job_id, after, limit + 1),
    )
    return part([Finding.model_validate(row) for row in rows], limit)


def page(tx: Tx, owner: str, page_id: str) -> Page:
    """A page is open to the key that owns it, and to keys with a job that read it."""
    row = tx.first(
        """SELECT id, url, title, text, published_at, page_starts, fetched_at FROM pages
           WHERE id = %(id)s AND (owner = %(owner)s OR EXISTS (
               SELECT FROM sources JOIN jobs ON jobs.id = job_id
               WHERE page_id = %(id)s AND jobs.owner = %(owner)s))""",
        {"id": page_id, "owner": owner},
    )
    if not row:
        raise NotFound("There is no such page.")
    return Page.model_validate(row)


def _finished(tx: Tx, owner: str, job_id: str) -> Row:
    job = owned(tx, owner, job_id, "status, error, topic, plan")
    if not Status(job["status"]).ended:
        raise Conflict(f"There is no report yet: the job is {job['status']}.", code="not_ready")
    if job["status"] == Status.CANCELLED:
        raise Conflict("There is no report: the job was cancelled.", code="no_report")
    if job["status"] == Status.FAILED:
        raise Conflict(f"There is no report: {job['error']['message']}", code="no_report")
    return job


def report(tx: Tx, owner: str, job_id: str) -> Report:
    """Raises `Conflict`, with the reason, for a job that has none."""
    _finished(tx, owner, job_id)
    stored = tx.value("SELECT report::text FROM reports WHERE job_id = %s", (job_id,))
    if not stored:
        raise Conflict("This job stopped after its research: ask for format=sections.", code="no_report")
    return Report.model_validate_json(stored)


def research(tx: Tx, owner: str, job_id: str, *, raw_content: bool = False) -> Research:
    """The searches and their results by section. `raw_content` adds the text of each page that was read."""
    job = _finished(tx, owner, job_id)
    texts = {}
    if raw_content:
        read = "SELECT sources.url, text FROM sources JOIN pages ON pages.id = page_id WHERE job_id = %s"
        texts = {row["url"]: row["text"] for row in tx.all(f"{read} AND status = 'read'", (job_id,))}
    searches: dict[int | None, list[SearchResponse]] = {}
    for row in tx.all("SELECT section, query, hits FROM queries WHERE job_id = %s ORDER BY id", (job_id,)):
        results = [
            Result(
                title=hit["title"],
                url=hit["url"],
                content=hit["snippet"],
                raw_content=texts.get(hit["url"]),
                score=hit["score"],
            )
            for hit in row["hits"]
        ]
        searches.setdefault(row["section"], []).append(SearchResponse(query=row["query"], results=results))

    plan = job["plan"] or {"title": job["topic"], "sections": []}
    initial = searches.get(None, []) + searches.get(0, [])
    return Research(
        title=plan["title"],
        initial_queries=[Query(query=search.query) for search in initial],
        initial_responses=initial,
        sections=[
            ResearchedSection(
                title=section["title"],
                description=" ".join(section.get("questions", [])),
                search_queries=[Query(query=search.query) for search in searches.get(number, [])],
                search_responses=searches.get(number, []),
            )
            for number, section in enumerate(plan["sections"], 1)
        ],
    )
