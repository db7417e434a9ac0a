"""Search: one query on one chain of providers, and the model's pick among a section's hits."""

from collections.abc import Sequence
from datetime import date

from citewell.errors import CitewellError, KeyRejected
from citewell.schemas.common import Problem
from citewell.store import pages
from citewell.store.db import Tx, as_json
from citewell.store.pages import StoredPage
from citewell_worker import knowledge
from citewell_worker.engine.contract import Attempt, Outcome, Step
from citewell_worker.research import asking, flow, sources, start, steering
from citewell_worker.research.asking import NUMBERS, Asker, clip, shape
from citewell_worker.research.library import material
from citewell_worker.research.run import Run
from citewell_worker.research.state import OPENING, Candidate, Section, Source
from citewell_worker.search import service, urls
from citewell_worker.search.hits import Hit, SearchRequest
from citewell_worker.text.terms import language_of, terms

_PRIMARY = ("gov", "edu", "int", "ac", "docs", "arxiv", "doi")
_MOST_SHOWN = 12
_SNIPPET_CHARS = 400


async def search(attempt: Attempt) -> Outcome:
    step, given = attempt.step, attempt.step.input
    if given["chain"] == flow.COLLECTIONS:
        return flow.outcome(step, _look_up)
    languages = [steering.language_code(code) for code in given.get("search_languages", [])]
    own = language_of(given["query"]) if languages else None
    request = SearchRequest(
        query=given["query"],
        count=given["count"],
        language=own if own in languages else next(iter(languages), None),
        include_domains=tuple(given.get("include_domains", ())),
        exclude_domains=tuple(given.get("exclude_domains", ())),
        after=date.fromisoformat(given["after"]) if "after" in given else None,
        before=date.fromisoformat(given["before"]) if "before" in given else None,
        fresh=given.get("fresh", False),
        options=given.get("provider_options", {}),
    )
    hits = await service.search(attempt, request, given["chain"])
    return flow.outcome(step, lambda run: _found(run, hits))


def _found(run: Run, hits: Sequence[Hit]) -> None:
    section, query = run.state.section(run.step.input["section"]), run.step.input["query"]
    wanted = set(terms(query))
    candidates, documents = [], []
    for place, hit in enumerate(hits):
        page = StoredPage(hit.url, hit.title, hit.text, hit.published_at) if hit.text else None
        if page:
            pages.add(run.tx, page, owner=run.step.owner)
        if page and hit.private:
            documents.append(
                Source(url=hit.url, title=hit.title, kind="document", status="read", page_id=page.id)
            )
        elif not hit.private:
            candidate = Candidate(
                url=hit.url,
                title=hit.title[:300],
                snippet=hit.snippet[:_SNIPPET_CHARS],
                score=_score(hit, place, wanted),
                published_at=hit.published_at,
                page_id=page.id if page else None,
            )
            candidates.append(candidate)
    sources.add_documents(run, documents, "search")
    candidates = sources.permitted(run.state.options, candidates)
    _merge(section, candidates)
    if section.id == OPENING:
        run.state.first_hits = candidates[:10]
    section.searched = True
    _record(
        run, section, [hit.model_dump(mode="json", exclude={"page_id"}) for hit in candidates], len(documents)
    )


def _score(hit: Hit, place: int, wanted: set[str]) -> float:
    """From 0 to 1. The provider has seen the whole page, so its order counts most."""
    matched = len(wanted.intersection(terms(f"{hit.title} {hit.snippet}"))) / max(len(wanted), 1)
    primary = (hit.authority or 0) / 4 or bool(set(urls.site(hit.url).split(".")) & set(_PRIMARY))
    return round(0.75 * 3 / (3 + place) + 0.15 * matched + 0.1 * primary, 3)


def _merge(section: Section, candidates: list[Candidate]) -> None:
    """A page that two searches found ranks above one that either found alone."""
    known = {sources.key(candidate.url): candidate for candidate in section.candidates}
    for candidate in candidates:
        if twin := known.get(sources.key(candidate.url)):
            twin.score = max(twin.score, candidate.score) + 0.2 * min(twin.score, candidate.score)
            twin.page_id = twin.page_id or candidate.page_id
        else:
            section.candidates.append(candidate.model_copy())


def _look_up(run: Run) -> None:
    given, section = run.step.input, run.state.section(run.step.input["section"])
    ids = knowledge.search(run.tx, run.step.owner, given["collections"], given["query"], given["count"])
    rows = run.tx.all("SELECT id, url FROM pages WHERE id = ANY(%s)", (ids,))
    found = [
        Source(
            url=row["url"],
            title=row["url"].removeprefix("document:"),
            kind="document",
            status="read",
            page_id=row["id"],
            section=section.id,
        )
        for row in sorted(rows, key=lambda row: ids.index(row["id"]))
    ]
    sources.add_documents(run, found, "collection")
    hits = [
        {"url": source.url, "title": source.title, "snippet": "", "score": round(3 / (3 + place), 3)}
        for place, source in enumerate(found)
    ]
    _record(run, section, hits)


def _record(run: Run, section: Section, hits: Sequence[object], unlisted: int = 0) -> None:
    query = run.step.input["query"]
    run.tx.execute(
        "INSERT INTO queries (job_id, section, query, hits) VALUES (%s, %s, %s, %s)",
        (run.job_id, section.id or None, query, as_json(hits)),
    )
    run.emit("search.done", section=section.id or None, query=query, hits=len(hits) + unlisted)
    section.searches -= 1


def give_up(tx: Tx, step: Step, error: CitewellError) -> None:
    hopeless = False

    def change(run: Run) -> None:
        nonlocal hopeless
        state, section = run.state, run.state.section(step.input["section"])
        run.emit("search.failed", section=section.id or None, query=step.input["query"], reason=error.message)
        section.searches -= 1
        section.error = Problem(**error.as_json())
        if isinstance(error, KeyRejected):
            section.fell_short()
            state.cut(section.error)
            hopeless = len(state.chains) == 1 and not state.sources

    flow.apply(tx, step, change)
    if hopeless:
        start.fail(tx, step, error)


async def pick(attempt: Attempt) -> Outcome:
    job = await asking.load(attempt)
    state, section = job.state, job.state.section(attempt.step.input["section"])
    asker = await Asker.of(attempt, job, "evaluate")
    # What is already read needs no choosing, unless it has yet to pass the user's rule.
    hits = [
        hit for hit in section.candidates if state.source_rule or sources.key(hit.url) not in state.sources
    ]
    hits = hits[: min(_MOST_SHOWN * (2 if state.source_rule else 1), asker.room // 200)]
    order: list[Candidate] | None = None
    if hits:
        reply = await asker.ask(
            "pick",
            100,
            shape(read=NUMBERS),
            topic=clip(state.question, 150),
            questions=clip(" ".join(section.open_questions), 200),
            rule=state.source_rule,
            results="\n".join(f"[{number}] {_shown(hit)}" for number, hit in enumerate(hits, 1)),
        )
        assert reply.data
        order = asking.numbered(reply.data["read"], hits)

    def change(run: Run) -> None:
        mine = run.state.section(section.id)
        asker.settle(run, mine)
        if order is not None:
            # Without a rule the search's own best hits stay in, so that a weak model cannot lose them.
            kept = [] if state.source_rule else section.candidates[: sources.BEST_HITS]
            spare = [] if state.source_rule or order else section.candidates
            mine.candidates = list({hit.url: hit for hit in [*kept, *order, *spare]}.values())
        flow.read(run, mine)

    return flow.outcome(attempt.step, change)


def _shown(hit: Candidate) -> str:
    where = ", ".join(filter(None, [urls.site(hit.url), str(hit.published_at or "")]))
    return material(" ".join(f"{clip(hit.title, 25)} ({where}) {clip(hit.snippet, 40)}".split()))
