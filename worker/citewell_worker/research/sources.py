"""The sources that a job meets: which to read, and what became of each."""

from collections import Counter
from collections.abc import Sequence
from datetime import date

from citewell.schemas.common import Problem
from citewell.schemas.options import JobOptions
from citewell.store import pages
from citewell.store.db import as_json
from citewell.store.pages import StoredPage
from citewell_worker.research.run import Run
from citewell_worker.research.state import OPENING, Candidate, Section, Source
from citewell_worker.search import urls
from citewell_worker.text.ranking import same_text

BEST_HITS = 2
_MIN_SNIPPET_CHARS = 40
_SAME_SITE_PENALTY = 0.12


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def key(url: str) -> str:
    return urls.canonical(url) if is_web(url) else url


def objection(options: JobOptions, url: str, published_at: date | None) -> str | None:
    """Why the job's options leave a source out."""
    if key(url) in map(key, options.exclude_sources):
        return "You excluded this source."
    if is_web(url) and not urls.allowed(url, options.include_domains, options.exclude_domains):
        return "Its domain is outside those asked for."
    if published_at and not (options.after or date.min) <= published_at <= (options.before or date.max):
        return f"Published on {published_at}, outside the dates asked for."
    return None


def permitted(options: JobOptions, candidates: Sequence[Candidate]) -> list[Candidate]:
    return [hit for hit in candidates if not objection(options, hit.url, hit.published_at)]


def quota(run: Run, section: Section) -> int:
    """How many new pages a section reads in one round."""
    limits = run.limits
    first_pages = min(4, limits.max_pages // 3) or 1
    if section.id == OPENING:
        return first_pages
    share = (limits.max_pages - first_pages) / (len(run.state.body) * limits.expected_rounds)
    return min(limits.most_pages_a_round, max(1, int(share + 0.5)))


def ranked(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Best first, preferring a site not yet met among hits of about equal promise."""
    seen: Counter[str] = Counter()
    scored = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        site = urls.site(candidate.url)
        scored.append((candidate.score - _SAME_SITE_PENALTY * min(seen[site], 2), candidate))
        seen[site] += 1
    return [candidate for _, candidate in sorted(scored, key=lambda pair: -pair[0])]


def take(run: Run, section: Section, count: int) -> None:
    """Starts reading the section's next `count` unread candidates, and waits for those it shares."""
    state = run.state
    while section.candidates and count:
        candidate = section.candidates.pop(0)
        name = key(candidate.url)
        if name not in state.sources:
            if state.pages_taken >= run.limits.max_pages:
                continue
            count -= 1
            request(run, candidate, section=section.id)
        source = state.sources[name]
        source.picked |= section.id != OPENING
        if source.status in ("pending", "late"):
            section.awaited.append(name)


def request(run: Run, candidate: Candidate, *, section: int, given: bool = False) -> None:
    run.state.sources[key(candidate.url)] = Source(
        url=candidate.url,
        title=candidate.title,
        published_at=candidate.published_at,
        promise=1 if given else min(1, candidate.score),
        section=section,
        given=given,
    )
    run.add(
        "crawl",
        candidate.url,
        url=candidate.url,
        snippet=candidate.snippet,
        page_id=candidate.page_id,
        fresh=run.state.options.fresh,
        patience_seconds=None if given else run.limits.patience_seconds,
    )


def arrived(run: Run, url: str, page: StoredPage, method: str, fingerprint: list[int]) -> None:
    source = run.state.sources[key(url)]
    source.unfinished = False
    source.title = (page.title or source.title or urls.site(url))[:300]
    source.published_at = page.published_at or source.published_at
    reason = None
    if not source.given:
        reason = objection(run.state.options, page.url, source.published_at) or _mirror(run, fingerprint)
    if reason:
        leave_out(run, source, "skipped", reason)
        return
    source.status, source.page_id = "read", page.id
    record(run, [source], method=method, fingerprint=fingerprint)
    site = urls.site(url)
    run.emit("source.read", **_named(source), site=site, method=method, page_id=page.id)


def failed(run: Run, url: str, reason: str, snippet: str) -> None:
    source = run.state.sources[key(url)]
    source.unfinished = False
    if len(snippet) >= _MIN_SNIPPET_CHARS:
        page = StoredPage(url, source.title, snippet, source.published_at)
        pages.add(run.tx, page, owner=run.step.owner)
        source.kind, source.page_id = "snippet", page.id
    leave_out(run, source, "failed", reason)


def leave_out(run: Run, source: Source, status: str, reason: str) -> None:
    """Records a source that was not read. If that was quick, its section reads the next hit instead."""
    replace = source.status == "pending" and not source.given and run.state.hurry == "no"
    source.status = "failed" if status == "failed" else "skipped"
    record(run, [source], reason=reason)
    run.emit(f"source.{source.status}", **_named(source), reason=reason)
    if source.given and status == "failed":
        name = source.url.removeprefix("document:")
        run.state.cut(Problem(code="unreadable_source", message=f"Could not read {name}: {reason}"))
    if replace and (section := run.state.section(source.section)).stage == "read":
        take(run, section, 1)


def withdraw(run: Run, source: Source, reason: str) -> None:
    """Takes back a page that was read. Its row keeps the page, which earlier findings may name."""
    run.tx.execute(
        "UPDATE sources SET status = 'skipped', reason = %s WHERE job_id = %s AND page_id = %s",
        (reason, run.job_id, source.page_id),
    )
    source.status, source.page_id = "skipped", None
    run.emit("source.skipped", **_named(source), reason=reason)


def abandon_unread(run: Run) -> None:
    run.cancel("crawl")
    for source in run.state.sources.values():
        if source.status in ("pending", "late"):
            source.status = "late"
            leave_out(run, source, "skipped", "It had not loaded by the time of writing.")


def add_documents(run: Run, documents: Sequence[Source], method: str) -> None:
    """Documents are known by page, since two may have one name."""
    state = run.state
    new = [
        source
        for source in documents
        if source.page_id not in state.sources and not objection(state.options, source.url, None)
    ]
    if new:
        state.sources |= {source.page_id or source.url: source for source in new}
        record(run, new, method=method)
        run.emit("documents.read", count=len(new))


def record(
    run: Run,
    sources: Sequence[Source],
    *,
    method: str | None = None,
    reason: str | None = None,
    fingerprint: list[int] | None = None,
) -> None:
    rows = [
        _named(source)
        | {"status": source.status, "page_id": source.page_id}
        | {"kind": "document", "site": ""}
        | ({} if source.kind == "document" else {"kind": "web", "site": urls.site(source.url)})
        for source in sources
    ]
    run.tx.execute(
        """INSERT INTO sources (job_id, section, url, title, site, kind, status, page_id, method, reason,
                                fingerprint)
           SELECT %s, section, url, title, site, kind, status, page_id, %s, %s, %s::integer[]
           FROM jsonb_populate_recordset(NULL::sources, %s)""",
        (run.job_id, method, reason, fingerprint, as_json(rows)),
    )


def _named(source: Source) -> dict[str, object]:
    return {"section": source.section or None, "url": source.url, "title": source.title}


def _mirror(run: Run, fingerprint: list[int]) -> str | None:
    rows = run.tx.all(
        """SELECT url, fingerprint FROM sources
           WHERE job_id = %s AND status = 'read' AND fingerprint && %s::integer[]""",
        (run.job_id, fingerprint),
    )
    first = next((row["url"] for row in rows if same_text(row["fingerprint"], fingerprint)), None)
    return first and f"The same text as {first}"
