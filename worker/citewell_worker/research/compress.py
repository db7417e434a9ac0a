"""Compress: from the pages to the passages worth keeping for a section."""

import re

from citewell.store.db import as_json
from citewell_worker.engine.contract import Attempt, Outcome
from citewell_worker.research import asking, flow, sources
from citewell_worker.research.asking import NUMBERS, Asker, clip, shape
from citewell_worker.research.library import Item, Library
from citewell_worker.research.ranking import Ranker, in_reading_order, in_turn
from citewell_worker.research.run import Run, Snapshot
from citewell_worker.research.state import OPENING, Section, State
from citewell_worker.text.terms import terms

TOKENS_A_QUESTION = 2000
_TOKENS_FOR_EVERYTHING = 12_000
_FLOOR = 0.25
"""Passages that score less than this share of the best are noise."""
_SURE = 2
"""A section's best passages for each question are its own, whichever other section wants them."""
_SHORT_BLOCK_TOKENS = 1000
_FEW_DOCUMENTS = 12
_CONTESTED = 100
_BEFORE_COMPRESS = ("new", "search", "pick", "read", "compress")
_ABOUT_THE_DOCUMENTS = re.compile(
    r"summar|compar|synthes|overview|these|th(is|e) (doc|file|note)|总结|總結|概括|比较|比較|这|這"
)


async def compress(attempt: Attempt) -> Outcome:
    job = await asking.load(attempt)
    state, section = job.state, job.state.section(attempt.step.input["section"])
    library = await Library.open(attempt, state)
    ranked = _own_share(state, section, library)
    asker = await Asker.of(attempt, job, "compress")
    uses_model = state.options.depth != "quick" and section.id != OPENING and state.hurry == "no"
    shown: list[Item] = []
    if whole := await _given_whole(attempt, job, library):
        kept = library.fit(
            [*ranked[:_SURE], *whole, *ranked], sum(item.tokens for item in whole) + _budget(job, section)
        )
    else:
        candidates = [*ranked[:_SURE], *_from_each_document(state, library, ranked), *ranked]
        if uses_model and asker.room:
            shown, kept = await _judge(asker, section, library, candidates)
            # BM25's best for each question stays whatever the model picks, so a weak one cannot lose it.
            kept = [*ranked[: len(section.open_questions)], *_with_short_blocks(library, kept)]
            kept += _from_each_document(state, library, ranked)
            kept = library.fit(_with_blocks(state, library, kept), _TOKENS_FOR_EVERYTHING)
        else:
            kept = library.fit(_with_blocks(state, library, candidates), _budget(job, section))

    def change(run: Run) -> None:
        mine = run.state.section(section.id)
        if uses_model:
            asker.settle(run, mine)
        new = [item for item in kept if item.span not in mine.findings]
        mine.judged += [item.span[:2] for item in shown]
        _keep(run, mine, library, new)
        goes_on = asker.room and (shown or state.chains) and _may_go_on(run, mine, has_news=bool(new))
        mine.go("evaluate" if goes_on else "write")

    return flow.outcome(attempt.step, change)


def _may_go_on(run: Run, section: Section, *, has_news: bool) -> bool:
    """Whether there could be another round. If not, an evaluation would be paid for and change nothing."""
    if section.id == OPENING or run.state.hurry != "no" or section.round >= run.limits.max_rounds:
        return False
    return section.round == 1 or (has_news and run.has_pages_left(sources.BEST_HITS))


def queries_of(state: State, section: Section) -> list[str]:
    """One for each open question. The search queries add its words in the pages' own languages."""
    if section.id == OPENING:
        return [state.topic]
    questions = section.open_questions or section.questions
    asked = [set(terms(question)) for question in questions]
    queries = list(questions)
    for query in section.queries[-3:]:
        # A query joins the question nearest to it. One in another language is as near to all.
        shared = [len(words.intersection(terms(query))) for words in asked]
        for place, count in enumerate(shared):
            queries[place] += f" {query}" if count == max(shared) else ""
    return queries


def _own_share(state: State, section: Section, library: Library) -> list[Item]:
    """The passages that the section has yet to see, best first, less those that suit another better.

    Sections that are shown the same passages pay for them twice, and then write the same sentences.
    """
    ranker = Ranker(library.items, library.promise)
    seen = _seen(section)
    mine = [item for item in ranker.rank(queries_of(state, section), _FLOOR) if item.span[:2] not in seen]
    if section.id == OPENING:
        # The topic's own words miss pages in another language, and the details that the answer rests on.
        details = ranker.rank([query for other in state.body for query in queries_of(state, other)], _FLOOR)
        return in_turn([mine, [item for item in details[: 2 * len(state.body)] if item.span[:2] not in seen]])
    if state.scope == "complete":
        return mine
    places = {item: place for place, item in enumerate(mine[:_CONTESTED])}
    sections, theirs = state.body, set()
    for turn, other in enumerate(sections):
        if other is section:
            continue
        shown, will_look = _seen(other), other.round <= 1 and other.stage in _BEFORE_COMPRESS
        for place, item in enumerate(ranker.rank(queries_of(state, other), _FLOOR)[:_CONTESTED]):
            if item in places and (will_look or item.span[:2] in shown):
                # Ties go round, so that sections with the same ranking split it evenly.
                wins_tie = (turn - place) % len(sections) < (sections.index(section) - place) % len(sections)
                if place < places[item] or (place == places[item] and wins_tie) or section.round > 1:
                    theirs.add(item)
    sure = _SURE * len(section.open_questions)
    return [item for place, item in enumerate(mine) if place < sure or item not in theirs]


def _seen(section: Section) -> set[tuple[str, int]]:
    return {*section.judged, *(span[:2] for span in section.findings)}


def _budget(job: Snapshot, section: Section) -> int:
    if job.state.scope == "complete" and section.id != OPENING:
        return _TOKENS_FOR_EVERYTHING
    words = job.limits.words // max(1, len(job.state.body)) if section.id != OPENING else 0
    # Later rounds look for one thing, among fewer new pages.
    questions = len(section.open_questions) if section.round <= 1 else 1
    return max(int(TOKENS_A_QUESTION * max(1, questions) ** 0.5), 3 * words)


async def _given_whole(attempt: Attempt, job: Snapshot, library: Library) -> list[Item]:
    """The user's own files and pages, if the writer has room for all of them."""
    given = [item for item in library.items if library.sources[item.span.page_id].given]
    if not given:
        return []
    writer = await Asker.of(attempt, job, "write")
    return (
        given if sum(item.tokens for item in given) <= min(writer.room // 2, _TOKENS_FOR_EVERYTHING) else []
    )


def _from_each_document(state: State, library: Library, ranked: list[Item]) -> list[Item]:
    """The best passage of each of a few given files, so that "compare these two" sees both."""
    given = [book for page_id, book in library.books.items() if library.sources[page_id].given]
    if len(given) > _FEW_DOCUMENTS:
        return []
    # A request about the files themselves shares no words with them.
    takes_openings = is_about_the_documents(state)
    per_page = [
        [item for item in ranked if item.span.page_id == book.page.id][:1]
        + (book.items[:3] if takes_openings else [])
        for book in given
    ]
    return in_turn(per_page)


def is_about_the_documents(state: State) -> bool:
    return bool(_ABOUT_THE_DOCUMENTS.search(state.topic.lower()))


def _with_blocks(state: State, library: Library, items: list[Item]) -> list[Item]:
    """For a list of everything, a table or list is kept whole."""
    if state.scope != "complete":
        return items
    return [part for item in items[:200] for part in library.whole_block(item)]


def _with_short_blocks(library: Library, items: list[Item]) -> list[Item]:
    """Part of a short list misleads: a reader takes it for the whole."""
    blocks = (library.whole_block(item) for item in items)
    short = (block for block in blocks if sum(part.tokens for part in block) <= _SHORT_BLOCK_TOKENS)
    return [*items, *(part for block in short for part in block)]


async def _judge(
    asker: Asker, section: Section, library: Library, candidates: list[Item]
) -> tuple[list[Item], list[Item]]:
    state = asker.job.state
    values = {
        "topic": clip(state.question, 150),
        "questions": clip("\n".join(f"- {question}" for question in section.open_questions), 300),
    }
    space = asker.space("compress", 200, **values, passages="")
    shown = in_reading_order(library.fit(candidates, min(space, _budget(asker.job, section))))
    if not shown:
        return [], []
    reply = await asker.ask(
        "compress", 200, shape(keep=NUMBERS), about=shown, **values, passages=library.show(shown)
    )
    assert reply.data
    return shown, asking.numbered(reply.data["keep"], shown)


def _keep(run: Run, section: Section, library: Library, items: list[Item]) -> None:
    spans = [item.span for item in items]
    section.findings += spans
    if spans:
        run.tx.execute(
            """INSERT INTO findings (job_id, section, round, page_id, start, "end")
               SELECT %s, %s, %s, span->>0, (span->1)::integer, (span->2)::integer
               FROM jsonb_array_elements(%s) AS span""",
            (run.job_id, section.id, section.round, as_json([list(span) for span in spans])),
        )
    if section.id == OPENING:
        return
    samples = [
        {"title": source.title, "url": source.url, "text": clip(item.text, 60)}
        for item in items[:3]
        for source in [library.sources[item.span.page_id]]
    ]
    run.emit(
        "findings.kept",
        section=section.id,
        title=section.title,
        round=section.round,
        count=len(items),
        samples=samples,
    )
