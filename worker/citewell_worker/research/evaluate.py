"""Evaluate: judge a section's findings against its questions, and turn the gaps into the next round."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from citewell.schemas.common import Problem
from citewell.schemas.jobs import PlannedSection
from citewell_worker.engine.contract import Attempt, Outcome
from citewell_worker.research import asking, flow, outline, sources
from citewell_worker.research.asking import NUMBERS, TEXTS, Asker, clip, shape
from citewell_worker.research.compress import queries_of
from citewell_worker.research.library import Item, Library, material
from citewell_worker.research.prose import plain_line
from citewell_worker.research.ranking import in_reading_order, rank
from citewell_worker.research.run import Run
from citewell_worker.research.state import Candidate, Section, State
from citewell_worker.search import urls
from citewell_worker.text.ranking import Index
from citewell_worker.text.terms import fold, terms, to_script

_SCHEMA = shape(
    missing=TEXTS, queries=TEXTS, links=NUMBERS, add_section={"type": "string"}, drop={"type": "boolean"}
)
_REPLY_TOKENS = 400
_FINDINGS_TOKENS = 2400
"""Later rounds get half: they ask only about what was missing."""
_MOST_LINKS = 8
_MOST_ADDED = 2


@dataclass
class Verdict:
    missing: list[str] = field(default_factory=list)
    queries: list[str] = field(default_factory=list)
    links: list[Candidate] = field(default_factory=list)
    add_section: str = ""
    drop: bool = False


async def evaluate(attempt: Attempt) -> Outcome:
    job = await asking.load(attempt)
    state, section = job.state, job.state.section(attempt.step.input["section"])
    asker = await Asker.of(attempt, job, "evaluate")
    verdict = Verdict()
    if asker.room and job.usage.tokens < job.limits.max_tokens / 2:
        library = await Library.open(attempt, state, (span.page_id for span in section.findings))
        verdict = await _ask(asker, section, library)

    def change(run: Run) -> None:
        mine = run.state.section(section.id)
        asker.settle(run, mine)
        _act(run, mine, verdict)

    return flow.outcome(attempt.step, change)


async def _ask(asker: Asker, section: Section, library: Library) -> Verdict:
    state = asker.job.state
    findings = library.resolve(section.findings)
    if state.options.searches_web:
        # These queries go to the web, so they are written from web pages alone.
        findings = [item for item in findings if library.sources[item.span.page_id].kind != "document"]
    links = _links(state, section, library, findings)
    challenge = state.options.depth == "deep" and section.round == 1
    values = {
        "today": datetime.now(UTC).date().isoformat(),
        "topic": clip(state.question, 150),
        "outline": clip("; ".join(other.title for other in state.outline), 100),
        "section": section.title,
        "questions": clip("\n".join(f"- {question}" for question in section.open_questions), 300),
        "used": clip("; ".join(section.queries[-8:]), 150),
        "queries": asker.job.limits.queries_per_section,
        "challenge": asking.fill("challenge")[0] if challenge else "",
        "links": "\n".join(
            f"[{n}] {material(link.title)} ({urls.site(link.url)})" for n, link in enumerate(links, 1)
        ),
    }
    space = asker.space("evaluate", _REPLY_TOKENS, **values, passages="")
    limit = space if state.scope == "complete" else min(space, _FINDINGS_TOKENS // min(section.round, 2))
    shown = in_reading_order(library.fit([*rank(findings, queries_of(state, section)), *findings], limit))
    reply = await asker.ask(
        "evaluate", _REPLY_TOKENS, _SCHEMA, about=shown, **values, passages=library.show(shown)
    )
    assert reply.data
    queries = dict.fromkeys(" ".join(query.split())[:400] for query in reply.data["queries"])
    return Verdict(
        missing=[line for text in reply.data["missing"][:3] if (line := plain_line(text))],
        queries=[query for query in queries if terms(query)],
        links=asking.numbered(reply.data["links"], links)[:3],
        add_section=to_script(plain_line(reply.data["add_section"]), state.language),
        drop=reply.data["drop"],
    )


def _links(state: State, section: Section, library: Library, findings: list[Item]) -> list[Candidate]:
    """Unread links on the pages that gave findings, best match first."""
    if not state.options.searches_web:
        return []
    found = {
        url: Candidate(url=url, title=clip(" ".join(anchor.split()), 20), score=2)
        for page_id in list(dict.fromkeys(item.span.page_id for item in findings))[:8]
        for anchor, url in library.books[page_id].page.links[:150]
        if sources.is_web(url)
    }
    links = list(found.values())
    index = Index([terms(link.title) for link in links])
    asked = index.scores(terms(" ".join(section.questions)))
    # A link that stands in a finding matters even if the question has none of its words.
    quoted = " ".join(item.text for item in findings)
    scores = [
        score + (len(link.title) > 3 and link.title in quoted)
        for link, score in zip(links, asked, strict=True)
    ]
    best = [
        links[place] for place in sorted(range(len(links)), key=lambda p: -scores[p]) if scores[place] > 0
    ]
    unread = [link for link in best[: 4 * _MOST_LINKS] if sources.key(link.url) not in state.sources]
    return sources.permitted(state.options, unread)[:_MOST_LINKS]


def _act(run: Run, section: Section, verdict: Verdict) -> None:
    state = run.state
    queries = [query for query in verdict.queries if query.casefold() not in state.used_queries]
    queries = queries[: run.limits.queries_per_section]
    has_pages_left = run.has_pages_left()
    if (queries or verdict.links) and not has_pages_left:
        if state.options.max_pages and verdict.missing:
            state.cut(Problem(code="over_budget", message="The job reached its `max_pages` budget."))
        queries, verdict = [], Verdict(missing=verdict.missing)
    run.emit(
        "section.evaluated", section=section.id, round=section.round, gaps=verdict.missing, queries=queries
    )
    # A model that saw only the web findings cannot say that a section has nothing.
    may_drop = not section.required and len(state.body) > 2 and not state.has_private_material
    if verdict.drop and may_drop and not queries:
        section.go("dropped")
        run.emit("section.dropped", section=section.id, title=section.title)
    elif queries or verdict.links:
        section.next_queries, section.candidates = queries, list(verdict.links)
        section.open_questions = verdict.missing or section.questions
        section.go("new")
    else:
        section.go("write")
    if verdict.add_section and has_pages_left:
        _add_section(run, verdict.add_section)


def _add_section(run: Run, title: str) -> None:
    state = run.state
    most = state.options.max_sections or min(20, run.limits.max_sections + _MOST_ADDED)
    listed = [section for section in state.sections if section.id > 0]
    if (
        state.scope == "narrow"
        or len(listed) >= most
        or fold(title) in (fold(other.title) for other in listed)
    ):
        return
    section = outline.add(state, PlannedSection(title=title, queries=[f"{title} {state.title}"[:400]]))
    outline.store(run)
    run.emit("section.added", section=section.id, title=title)
