"""The plan as people see it, and the sections that are made from it."""

from citewell.schemas.jobs import Plan, PlannedSection
from citewell.store.db import as_json
from citewell_worker.research.run import Run
from citewell_worker.research.state import DATA, EDIT, OPENING, Section, State


def plain(state: State) -> Plan:
    """The plan without a model: the topic itself, under each title that the user asked for."""
    whole = PlannedSection(title=state.title, questions=[_line(state.topic)], queries=[_line(state.topic)])
    sections = [PlannedSection(title=title) for title in state.options.sections]
    return Plan(title=state.title, sections=sections or [whole])


def as_plan(state: State) -> Plan:
    """Dropped sections stay, so that a section's id is always its place in the plan."""
    sections = [
        PlannedSection(
            title=section.title,
            questions=section.questions[:20],
            queries=[*section.queries, *section.next_queries][:20],
            closing=section.closing,
        )
        for section in state.sections
        if section.id > 0
    ]
    return Plan(title=state.title, sections=sections)


def adopt(run: Run, plan: Plan, *, required: bool = False) -> None:
    """Makes the sections, and starts them unless the plan must be approved first."""
    state = run.state
    state.title = plan.title
    state.sections = [state.section(OPENING)]
    can_close = not all(planned.closing for planned in plan.sections)
    for planned in plan.sections:
        section = add(state, planned, closing=planned.closing and can_close)
        section.required = planned.title in state.options.sections or (required and len(plan.sections) > 1)
    if state.options.depth != "quick":
        state.sections.append(Section(id=EDIT, title="", stage="write"))
    if state.output_schema:
        state.sections.append(Section(id=DATA, title="", stage="write"))
    store(run)
    shown = [
        {
            "id": section.id,
            "title": section.title,
            "questions": section.questions,
            "queries": section.next_queries,
        }
        for section in state.outline
    ]
    run.emit("plan.ready", title=state.title, language=state.language, sections=shown)
    state.phase = "approval" if state.options.confirm else "research"
    if state.options.confirm:
        run.tx.execute("UPDATE jobs SET status = 'awaiting_approval' WHERE id = %s", (run.job_id,))
        run.emit("job.awaiting_approval")


def add(state: State, planned: PlannedSection, *, closing: bool = False) -> Section:
    about = _line(f"{planned.title}: {state.topic}")
    # A follow-up's planner leaves out the queries where the evidence is already in hand.
    queries = planned.queries or ([] if state.earlier else [about])
    section = Section(
        id=max(section.id for section in state.sections) + 1,
        title=planned.title,
        questions=planned.questions or [about],
        next_queries=[] if closing else queries,
        closing=closing,
        stage="write" if closing else "new",
    )
    state.sections.append(section)
    return section


def store(run: Run) -> None:
    run.tx.execute("UPDATE jobs SET plan = %s WHERE id = %s", (as_json(as_plan(run.state)), run.job_id))


def _line(text: str) -> str:
    return " ".join(text.split())[:500]
