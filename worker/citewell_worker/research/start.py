"""Starting a job: its documents, its addresses, what it inherits, and the search of the raw topic."""

from citewell.errors import CitewellError
from citewell.schemas.common import Problem
from citewell.schemas.jobs import Status
from citewell.schemas.options import JobOptions, Turn
from citewell.settings import Settings
from citewell.store import lifecycle
from citewell.store.db import Row, Tx
from citewell_worker.engine.contract import Again, Attempt, Outcome, Step
from citewell_worker.research import flow, outline, sources, steering
from citewell_worker.research.asking import clip
from citewell_worker.research.run import Run
from citewell_worker.research.state import OPENING, Candidate, Section, Source, State
from citewell_worker.search import service
from citewell_worker.text.terms import language_of

_TURNS = 8
_TURN_TOKENS = 600


async def start(attempt: Attempt) -> Outcome:
    step = attempt.step
    job = await attempt.store.run(_job, step.job_id)
    if job is None:
        return lambda tx: None
    options = JobOptions.model_validate(job["options"])
    if job["is_reading"]:
        waits = step.input.get("waits", 0)
        pause = min(1, 0.05 * (1 + waits))
        raise Again(delay_seconds=pause, waiting_for="your documents to be read", waits=waits + 1)
    state = _first_state(job["topic"], options, attempt.settings)
    return lambda tx: _begin(Run(tx, step, state.model_copy(deep=True)))


def fail(tx: Tx, step: Step, error: CitewellError) -> None:
    assert step.job_id
    lifecycle.end(tx, step.job_id, Status.FAILED, Problem(**error.as_json()))


def _job(tx: Tx, job_id: str | None) -> Row | None:
    return tx.first(
        """SELECT topic, options, EXISTS (
               SELECT FROM jsonb_array_elements_text(options->'documents') AS given(id)
               JOIN documents USING (id) WHERE documents.status = 'pending') AS is_reading
           FROM jobs WHERE id = %s""",
        (job_id,),
    )


def chains_for(options: JobOptions, settings: Settings) -> list[list[str]]:
    service.check_options(options.provider_options)
    chains = [flow.COLLECTIONS] if options.collections else []
    chains += settings.knowledge_chains(options.providers)
    if options.searches_web:
        chains += settings.web_chains(options.providers, merge=options.provider_mode == "merge")
    return chains


def _first_state(topic: str, options: JobOptions, settings: Settings) -> State:
    history = [
        Turn(role=turn.role, content=clip(turn.content, _TURN_TOKENS)) for turn in options.history[-_TURNS:]
    ]
    slim: dict[str, object] = {"history": history, "output_schema": None, "metadata": {}, "webhook_url": None}
    return State(
        topic=topic,
        options=options.model_copy(update=slim),
        output_schema=options.output_schema,
        language=steering.language_code(options.language) if options.language else language_of(topic),
        title=clip(" ".join(topic.split()), 40),
        chains=chains_for(options, settings),
        has_model=settings.role("write") is not None,
        sections=[Section(id=OPENING, title="", questions=[topic], next_queries=[topic])],
    )


def _begin(run: Run) -> None:
    state, options = run.state, run.state.options
    run.tx.execute("UPDATE jobs SET status = 'running', started_at = now() WHERE id = %s", (run.job_id,))
    run.emit("job.started")
    parent = _inherit(run)
    add_documents(run)
    for url in {sources.key(url): url for url in options.urls}.values():
        if sources.key(url) not in state.sources:
            sources.request(run, Candidate(url=url), section=OPENING, given=True)
    # A later turn, such as "and its price?", is no query until the planner has read the conversation.
    if state.has_model and (options.history or parent or (options.confirm and options.depth != "deep")):
        state.section(OPENING).next_queries = []
    if not options.confirm:
        set_alarms(run)
    # A plan made for other sources may name what is in a document, and must not reach the web.
    is_rewrite = (
        parent and (parent.topic, parent.chains) == (state.topic, state.chains) and not options.instructions
    )
    if parent and parent.outline and is_rewrite:
        state.title, state.scope = parent.title, parent.scope
        state.language = state.language if options.language else parent.language
        outline.adopt(run, outline.as_plan(parent))
    flow.advance(run)
    run.save()


def set_alarms(run: Run) -> None:
    """A time budget ends the gathering half-way, and the writing with just enough left to assemble."""
    if seconds := run.state.options.max_seconds:
        run.add("alarm", delay_seconds=seconds / 2, stop=False)
        run.add("alarm", delay_seconds=max(seconds * 0.6, seconds - 2), stop=True)


def add_documents(run: Run) -> None:
    if not run.state.options.documents:
        return
    rows = run.tx.all(
        """SELECT name, page_id, error FROM unnest(%s::text[]) WITH ORDINALITY AS given(id, place)
           JOIN documents USING (id) WHERE owner = %s ORDER BY place FOR SHARE OF documents""",
        (list(dict.fromkeys(run.state.options.documents)), run.step.owner),
    )
    found = [
        Source(
            url=f"document:{row['name']}",
            title=row["name"],
            kind="document",
            given=True,
            page_id=row["page_id"],
        )
        for row in rows
    ]
    for source, row in zip(found, rows, strict=True):
        source.status = "read"
        if not source.page_id:
            sources.leave_out(run, source, "failed", (row["error"] or {}).get("message", "It has no text."))
        elif row["error"]:
            run.state.notes.append(f"{row['name']}: {row['error']['message']}")
    sources.add_documents(run, [source for source in found if source.page_id], "upload")


def _inherit(run: Run) -> State | None:
    state = run.state
    stored = state.options.parent and run.tx.value(
        "SELECT state FROM research_states WHERE job_id = %s", (state.options.parent,)
    )
    if not stored:
        return None
    parent = State.model_validate_json(stored)
    state.earlier = [*parent.earlier[-3:], parent.topic]
    state.used_queries = (
        parent.used_queries if parent.chains == state.chains and not state.options.fresh else []
    )
    usable = parent.evidence
    for name, source in parent.sources.items():
        if source.page_id not in usable or (state.options.fresh and source.kind != "document"):
            continue
        source.section, source.inherited, source.picked = OPENING, True, True
        state.sources[name] = source
        if reason := sources.objection(state.options, source.url, source.published_at):
            source.status, source.page_id = "skipped", None
            sources.record(run, [source], reason=reason)
    run.tx.execute(
        """INSERT INTO sources (job_id, url, title, site, kind, status, method, reason, page_id, fingerprint)
           SELECT %s, url, title, site, kind, status, 'parent', reason, page_id, fingerprint FROM sources
           WHERE job_id = %s AND page_id = ANY(%s) ORDER BY id""",
        (run.job_id, state.options.parent, list(state.evidence)),
    )
    return parent
