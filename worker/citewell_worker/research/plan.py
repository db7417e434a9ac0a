"""Plan: from the topic to a short outline."""

from datetime import UTC, datetime
from typing import Any

from citewell.schemas.jobs import Plan, PlannedSection
from citewell_worker import knowledge
from citewell_worker.engine.contract import Attempt, Outcome
from citewell_worker.research import asking, flow, outline, shapes, sources, steering
from citewell_worker.research.asking import TEXTS, Asker, clip, shape
from citewell_worker.research.depths import Limits, limits_of
from citewell_worker.research.library import Library, material
from citewell_worker.research.prose import plain_line
from citewell_worker.research.run import Run
from citewell_worker.research.state import OPENING, State
from citewell_worker.text.terms import fold, terms, to_script

_TEXT = {"type": "string"}
_RULE = shape(words=_TEXT, name={"type": "string", "enum": steering.RULES}, value=_TEXT)
_MOST_SECTIONS = 12
_MOST_DOCUMENTS = 60


async def plan(attempt: Attempt) -> Outcome:
    job = await asking.load(attempt)
    state, limits = job.state, job.limits
    asker = await Asker.of(attempt, job, "plan")
    planned, scope, steered = outline.plain(state), state.scope, steering.Steering()
    if asker.room:
        reply_tokens = min(asker.room // 3, 600 + 180 * limits.max_sections)
        values = _values(state, limits, asker.room // 6)
        space = asker.space("plan", reply_tokens, **values, background="")
        background = clip(await _background(attempt, state), min(space, 3000))
        reply = (await asker.ask("plan", reply_tokens, _schema(limits), **values, background=background)).data
        assert reply
        steered = steering.read(reply["rules"], _users_words(state), state.options)
        known = set(terms(f"{_users_words(state)} {background} {values['fields']}"))
        if sensible := _checked(reply, state, steered, known):
            planned, scope = sensible, reply["scope"]

    def change(run: Run) -> None:
        asker.settle(run)
        run.state.planned_without_model = not asker.room
        run.state.scope = scope
        _steer(run, steered)
        outline.adopt(run, planned)

    return flow.outcome(attempt.step, change)


def _schema(limits: Limits) -> dict[str, Any]:
    questions = {"questions": TEXTS} if limits.questions_per_section else {}
    return shape(
        rules={"type": "array", "items": _RULE},
        scope={"type": "string", "enum": ["normal", "narrow", "complete"]},
        title=_TEXT,
        sections={"type": "array", "items": shape(title=_TEXT, **questions, queries=TEXTS)},
        **({"closing": _TEXT} if questions else {}),
    )


def _users_words(state: State) -> str:
    turns = [turn.content for turn in state.options.history if turn.role == "user"]
    return "\n".join([*state.earlier, *turns, state.topic, state.options.instructions or ""]).strip()


def _values(state: State, limits: Limits, topic_tokens: int) -> dict[str, Any]:
    options = state.options
    return {
        "today": datetime.now(UTC).date().isoformat(),
        "topic": clip(state.topic, topic_tokens),
        "instructions": clip(options.instructions or "", topic_tokens // 2),
        "language": asking.language_name(state.language),
        "sections": limits.max_sections,
        "questions": asking.fill("plan_questions", most=most)[0]
        if (most := limits.questions_per_section)
        else "",
        "queries": limits.queries_per_section,
        "required": "; ".join(options.sections),
        "search_languages": ", ".join(options.search_languages),
        "fields": clip(
            "; ".join(shapes.describe(state.output_schema) if state.output_schema else ()), topic_tokens // 2
        ),
    }


async def _background(attempt: Attempt, state: State) -> str:
    """What else the planner may see. Its queries may go to the web, so then it sees nothing private."""
    options = state.options
    guarded = options.searches_web and state.has_private_material
    parts = [f"Earlier question: {topic}" for topic in state.earlier]
    if state.earlier:
        titles = [source.title for source in state.evidence.values() if source.kind == "web"]
        parts.append(f"Pages already read, to be reused: {'; '.join(titles[:30])}")
    parts += [
        f"{turn.role.title()} said: {clip(turn.content, 300)}"
        for turn in options.history[-6:]
        if turn.role == "user" or not guarded
    ]
    if not options.searches_web:
        parts += await _documents(attempt, state)
    if options.depth == "deep":
        parts += [
            f"First search result: {hit.title}: {clip(hit.snippet, 50)}" for hit in state.first_hits[:8]
        ]
    return material("\n".join(parts))


async def _documents(attempt: Attempt, state: State) -> list[str]:
    given = [page_id for page_id, source in state.evidence.items() if source.given][:_MOST_DOCUMENTS]
    library = await Library.open(attempt, state, given)
    lines = []
    for page_id, book in library.books.items():
        headings = dict.fromkeys(item.heading.rpartition(" > ")[2] for item in book.items if item.heading)
        summary = clip("; ".join([book.page.title, *headings]), 1500 // len(given))
        lines.append(f"Document {library.sources[page_id].title}: {summary}")
    if state.options.collections:
        owner, collections = attempt.step.owner, state.options.collections
        names = await attempt.store.run(knowledge.names, owner, collections, _MOST_DOCUMENTS)
        lines.append(f"Documents in the knowledge base: {'; '.join(names)}")
    return ["Only the user's documents are searched, by keyword. There is no web search.", *lines]


def _checked(reply: dict[str, Any], state: State, steered: steering.Steering, known: set[str]) -> Plan | None:
    """The model's outline within the job's limits, or None if it has nothing to do with the topic."""
    options = state.options.model_copy(update=steered.options)
    limits = limits_of(options)
    language = steering.language_code(options.language) if options.language else state.language

    def lines(texts: list[str], most: int, *, query: bool = False) -> list[str]:
        tidy = (
            " ".join(text.split())[:400] if query else to_script(plain_line(text), language) for text in texts
        )
        return [text for text in dict.fromkeys(tidy) if any(map(str.isalnum, text))][:most]

    # A query in a second language is the same query again, so it does not count against a preset.
    most_queries = limits.queries_per_section + (not options.queries_per_section and language != "en")
    sections: dict[str, PlannedSection] = {}
    for written in reply["sections"]:
        questions, queries = (
            lines(written.get("questions", []), 4),
            lines(written["queries"], most_queries, query=True),
        )
        for title in lines([written["title"]], 1):
            if known & set(terms(" ".join([title, *questions, *queries]))):
                sections.setdefault(
                    fold(title), PlannedSection(title=title, questions=questions, queries=queries)
                )
    if not sections:
        return None
    closing = {
        fold(title): PlannedSection(title=title, closing=True)
        for title in lines([reply.get("closing", "")], 1)
    }
    every = sections | ({} if len(sections) == 1 else closing)
    required = [
        every.pop(fold(title), PlannedSection(title=title)).model_copy(update={"title": title})
        for title in options.sections
    ]
    # A list of everything needs a section for each part of it, and a closing section gathers nothing.
    most = options.max_sections or (_MOST_SECTIONS if reply["scope"] == "complete" else limits.max_sections)
    others = [section for section in every.values() if not section.closing][: max(0, most - len(required))]
    if len(required) + len(others) < (options.max_sections or 20):
        others += [section for section in every.values() if section.closing]
    title = next(iter(lines([reply["title"]], 1)), "")
    is_apt = known & set(terms(title)) or language != state.language
    return Plan(title=title if title and is_apt else state.title, sections=[*required, *others])


def _steer(run: Run, steered: steering.Steering) -> None:
    """Applies the rules, also to the pages that were taken while the planner ran."""
    state = run.state
    run.set_options(**steered.options)
    state.source_rule = steered.source_rule
    if state.options.language:
        state.language = steering.language_code(state.options.language)
    for source in state.sources.values():
        reason = sources.objection(state.options, source.url, source.published_at)
        if reason and source.page_id and not source.given and source.kind != "document":
            sources.withdraw(run, source, reason)
    opening = state.section(OPENING)
    opening.candidates = sources.permitted(state.options, opening.candidates)
    state.first_hits = sources.permitted(state.options, state.first_hits)
