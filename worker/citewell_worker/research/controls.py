"""What people and clocks do to a job under way: approve, finish now, run out of time, retry."""

from citewell.schemas.common import Problem
from citewell.schemas.jobs import Plan
from citewell_worker.engine.contract import Attempt, Outcome
from citewell_worker.research import flow, outline, sources, start
from citewell_worker.research.run import Run, snapshot
from citewell_worker.research.state import DATA, GATHERING, OPENING, Candidate, Section, Stage

# These stages work on what the one before left in hand, which is gone by the time of a retry.
_RESTARTS: dict[Stage, Stage] = {"pick": "new", "read": "new", "verify": "write", "repair": "write"}


async def approve(attempt: Attempt) -> Outcome:
    edited = attempt.step.input.get("plan")

    def change(run: Run) -> None:
        if run.state.phase == "approval":
            start.set_alarms(run)
            run.set_options(confirm=False)
            if edited:
                outline.adopt(run, Plan.model_validate(edited), required=True)
            run.state.phase = "research"

    return flow.outcome(attempt.step, change)


async def finish(attempt: Attempt) -> Outcome:
    problem = Problem(
        code="finished_early", message="You asked for the report before the research had ended."
    )
    return flow.outcome(attempt.step, lambda run: _hurry(run, problem, stop=False))


async def alarm(attempt: Attempt) -> Outcome:
    problem = Problem(code="over_budget", message="The job reached its `max_seconds` budget.")
    return flow.outcome(attempt.step, lambda run: _hurry(run, problem, stop=attempt.step.input["stop"]))


def _hurry(run: Run, problem: Problem, *, stop: bool) -> None:
    run.set_options(confirm=False)
    if run.state.phase == "plan":
        run.state.planned_without_model = True
        outline.adopt(run, outline.plain(run.state))
    if run.state.phase == "approval":
        run.state.phase = "research"
    flow.hurry(run, problem, stop=stop)


async def retry(attempt: Attempt) -> Outcome:
    job = await attempt.store.run(snapshot, attempt.step.job_id)
    if job is None:
        return await start.start(attempt)
    chains = start.chains_for(job.state.options, attempt.settings)

    def change(run: Run) -> None:
        run.state.chains, run.state.has_model = chains, attempt.settings.role("write") is not None
        run.tx.execute("DELETE FROM reports WHERE job_id = %s", (run.job_id,))
        stored = run.tx.value(
            "UPDATE jobs SET status = 'running' WHERE id = %s RETURNING options", (run.job_id,)
        )
        # A batch gives a job a new share of its budget for each try.
        run.set_options(max_tokens=stored.get("max_tokens"), max_cost=stored.get("max_cost"))
        _resume(run)

    return flow.outcome(attempt.step, change)


def _resume(run: Run) -> None:
    """Keeps every page, finding and verified section that was sound, and takes up the rest."""
    state = run.state
    found_nothing = not any(section.findings for section in state.sections)
    state.cut_short, state.broken_roles, state.hurry, state.planning, state.percent = None, [], "no", False, 0
    _read_again(run)
    if state.planned_without_model or state.phase in ("plan", "approval"):
        run.tx.execute("DELETE FROM findings WHERE job_id = %s", (run.job_id,))
        state.phase, state.planned_without_model = "plan", False
        for section in state.sections:
            _forget_queries(run, section)
        state.sections = [Section(id=OPENING, title="", questions=[state.topic], next_queries=[state.topic])]
    else:
        state.phase = "research"
        changed = any(section.redo or section.stage != "done" for section in state.body) or found_nothing
        for section in state.sections:
            if found_nothing and (section.id == OPENING or section in state.body):
                section.redo = "new"
            elif changed and (section.id == DATA or flow.is_written_last(state, section)):
                section.redo = section.redo if section.redo in GATHERING else "write"
            _rewind(run, section)
    if not state.options.confirm:
        start.set_alarms(run)


def _rewind(run: Run, section: Section) -> None:
    if section.stage == "search":
        section.fell_short()
    if section.stage == "dropped" or not section.redo:
        section.busy = False
        return
    stage = _RESTARTS.get(section.redo, section.redo)
    if stage == "new":
        _forget_queries(run, section)
        section.next_queries, section.queries = [*section.queries, *section.next_queries], []
        section.round, section.searches = 0, 0
    section.go(stage)
    section.redo = section.error = None
    section.drafts, section.gaps, section.passages, section.repaired = [], [], [], False
    if stage != "write":
        section.judged = []


def _forget_queries(run: Run, section: Section) -> None:
    own = {query.casefold() for query in section.queries}
    run.state.used_queries = [query for query in run.state.used_queries if query not in own]


def _read_again(run: Run) -> None:
    """Pages that were given and failed, or that the job did not wait for, get another try."""
    for source in list(run.state.sources.values()):
        if source.kind != "document" and source.status != "read" and (source.given or source.unfinished):
            run.tx.execute(
                "DELETE FROM sources WHERE job_id = %s AND url = %s AND page_id IS NULL",
                (run.job_id, source.url),
            )
            candidate = Candidate(url=source.url, title=source.title, published_at=source.published_at)
            sources.request(run, candidate, section=OPENING, given=source.given)
            run.state.sources[sources.key(source.url)].picked = source.picked
            run.state.section(OPENING).awaited.append(sources.key(source.url))
