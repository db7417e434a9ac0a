"""The report: verified claims, numbered sources and named gaps, put together by code."""

from collections.abc import Iterable
from itertools import groupby

from citewell import render
from citewell.phrases import say
from citewell.schemas.common import Problem
from citewell.schemas.jobs import Status
from citewell.schemas.report import (
    Block,
    Citation,
    CitedSource,
    Claim,
    Counts,
    Removed,
    Report,
    ReportSection,
)
from citewell.store import lifecycle
from citewell.store.db import Tx
from citewell_worker.engine.contract import Attempt, Outcome
from citewell_worker.research import asking, digest, edit, shapes, sources
from citewell_worker.research.library import Library
from citewell_worker.research.run import Run, snapshot
from citewell_worker.research.state import DATA, OPENING, Draft, Section, Span, State
from citewell_worker.research.verify import UNTRUSTED
from citewell_worker.search import urls
from citewell_worker.text.document import page_number
from citewell_worker.text.ranking import similarity
from citewell_worker.text.terms import terms


async def report(attempt: Attempt) -> Outcome:
    state = (await asking.load(attempt)).state
    spans = [span for part in state.sections for span in (*part.passages, *_cited(part))]
    built = assemble(state, await Library.open(attempt, state, (span.page_id for span in spans)))
    stops_at_research = state.options.format == "sections" and any(part.findings for part in state.sections)
    stored = built.model_dump_json() if built.claims else None

    def end(tx: Tx) -> None:
        job = snapshot(tx, attempt.step.job_id)
        assert job
        run = Run(tx, attempt.step, job.state)
        sources.abandon_unread(run)
        for section in filter(_has_failed, run.state.outline):
            section.redo = "new"
            run.state.cut(section.error)
        if stored:
            tx.execute("INSERT INTO reports VALUES (%s, %s::json)", (run.job_id, stored))
        run.save(done=True)
        if not (stored or stops_at_research):
            lifecycle.end(tx, run.job_id, Status.FAILED, _why_nothing(run.state))
        else:
            cut_short = run.state.cut_short
            lifecycle.end(tx, run.job_id, Status.PARTIAL if cut_short else Status.COMPLETED, cut_short)

    return end


def assemble(state: State, library: Library) -> Report:
    out = _Assembly(state, library)
    # A closing section comes last, unless the user gave it its place.
    order = sorted(state.outline, key=lambda section: section.closing and not section.required)
    for section in [state.section(OPENING), *order]:
        out.add(section)
    data, data_citations = out.data()
    inference = sum(claim.kind == "inference" for claim in out.claims)
    built = Report(
        title=state.title,
        mode="written" if out.has_written else "digest",
        language=state.language,
        markdown="",
        sections=out.sections,
        claims=out.claims,
        removed=out.removed,
        sources=list(out.sources.values()),
        gaps=out.gaps,
        counts=Counts(supported=len(out.claims) - inference, inference=inference, removed=len(out.removed)),
        data=data,
        data_citations=data_citations,
    )
    built.markdown = render.markdown(built)[0]
    return built


class _Assembly:
    def __init__(self, state: State, library: Library) -> None:
        self.state, self.library = state, library
        self.sections: list[ReportSection] = []
        self.claims: list[Claim] = []
        self.removed: list[Removed] = []
        self.sources: dict[str, CitedSource] = {}
        self.gaps: list[str] = list(state.notes)
        self.has_written = False
        self._quoted: set[Span] = set()

    def add(self, section: Section) -> None:
        state, title = self.state, section.title or self.state.title
        self._note_removed(section, title)
        drafts = [draft for draft in edit.edited(state, section.id) if self._is_cited(draft)]
        self.has_written |= bool(drafts)
        found = bool(drafts or section.passages or section.repeated)
        if is_digest := not drafts:
            drafts = digest.drafts(
                self.library, [span for span in section.passages if span not in self._quoted]
            )
            self._quoted.update(section.passages)
        for heading, run in groupby(drafts, key=lambda draft: self._heading(section, draft, is_digest)):
            self.sections.append(ReportSection(title=heading, blocks=self._blocks(heading or title, run)))
        gaps = section.gaps
        if section.id != OPENING and section.error and _has_failed(section):
            gaps = [say("gap.failed", state.language, title=title, reason=section.error.message), *gaps]
        elif section.id != OPENING and not (found or gaps or section.closing):
            gaps = [say("gap.nothing", state.language, title=title)]
        self.gaps += [gap for gap in gaps if not any(_repeats(gap, old, title) for old in self.gaps)]

    def data(self) -> tuple[dict[str, object] | None, dict[str, list[Citation]]]:
        if not self.state.output_schema:
            return None, {}
        part = self.state.section(DATA)
        self._note_removed(part, "data")
        kept = {
            draft.target[0]: draft
            for draft in part.drafts
            if self.state.stands(draft) and self._is_cited(draft)
        }
        data, moved = shapes.build(
            self.state.output_schema, {path: draft.target[1] for path, draft in kept.items()}
        )
        return data, {new: list(map(self._citation, kept[old].cites)) for old, new in moved.items()}

    def _heading(self, section: Section, draft: Draft, is_digest: bool) -> str:
        """With no outline to stand under, a passage keeps the heading that it had in its page."""
        if not self.state.is_single:
            return section.title
        if not is_digest:
            return ""
        (item,) = self.library.resolve(draft.cites)
        return ": ".join(
            filter(
                None, [self.library.books[item.span.page_id].page.title, item.heading.rpartition(" > ")[2]]
            )
        )

    def _blocks(self, title: str, drafts: Iterable[Draft]) -> list[Block]:
        blocks = []
        for (_, kind), run in groupby(drafts, key=lambda draft: (draft.block, draft.kind)):
            members = list(run)
            places = list(range(len(self.claims), len(self.claims) + len(members)))
            self.claims += [self._claim(title, draft) for draft in members]
            blocks.append(Block(kind=kind, claims=places, header=members[0].header))
        return blocks

    def _note_removed(self, section: Section, title: str) -> None:
        self.removed += [
            Removed(section=title, text=draft.text, reason=draft.reason or UNTRUSTED)
            for draft in section.drafts
            if not self.state.stands(draft)
        ]

    def _is_cited(self, draft: Draft) -> bool:
        """A page may have been withdrawn since the claim was checked."""
        return bool(draft.cites) and all(span.page_id in self.library.books for span in draft.cites)

    def _claim(self, title: str, draft: Draft) -> Claim:
        return Claim(
            section=title,
            text=draft.text,
            kind="inference" if draft.inference else "supported",
            citations=sorted(map(self._citation, draft.cites), key=lambda citation: citation.source),
            verbatim=draft.verbatim,
            cells=draft.cells,
        )

    def _citation(self, span: Span) -> Citation:
        source = self.library.sources[span.page_id]
        if span.page_id not in self.sources:
            self.sources[span.page_id] = CitedSource(
                n=len(self.sources) + 1,
                url=source.url,
                title=source.title,
                site="" if source.kind == "document" else urls.site(source.url),
                published_at=source.published_at,
                kind=source.kind,
            )
        starts = self.library.books[span.page_id].page.page_starts
        return Citation(
            source=self.sources[span.page_id].n,
            **span._asdict(),
            quote=self.library.text(span),
            page_number=page_number(starts, span.start) if starts else None,
        )


def _repeats(gap: str, old: str, title: str) -> bool:
    """The same words about another section's subject are another gap."""
    words, old_words = set(terms(gap)), set(terms(old))
    return similarity(words, old_words) >= 0.6 and words.intersection(terms(title)) <= old_words


def _cited(section: Section) -> list[Span]:
    return [span for draft in section.drafts for span in draft.cites]


def _has_failed(section: Section) -> bool:
    return section.error is not None and not section.searched


def _why_nothing(state: State) -> Problem:
    """The cause nearest the root: a failed search is not an empty one."""
    failures = [section.error for section in state.sections if section.error and _has_failed(section)]
    if not state.evidence and (problem := next(iter(failures), state.cut_short)):
        return problem
    queries = "; ".join(
        dict.fromkeys(f"“{query}”" for section in state.sections for query in section.queries)
    )
    unread = sum(source.status != "read" for source in state.sources.values())
    if state.evidence:
        what = f"None of the {len(state.evidence)} sources that were read answers the question."
    elif state.source_rule and state.sources:
        what = f"No source met your rule: {state.source_rule}."
    elif unread:
        what = f"None of the {unread} pages that were found could be used; the job's sources say why."
    else:
        what = "The searches found nothing."
    return Problem(
        code="no_evidence", message=f"{what} Searched for: {queries}." if state.chains and queries else what
    )
